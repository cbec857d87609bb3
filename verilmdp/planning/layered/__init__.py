"""NumPy building blocks for finite horizons, with no code from the search."""
