"""Time limits, interrupts and compilation."""
