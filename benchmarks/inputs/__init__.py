"""Models and moments to measure on."""
