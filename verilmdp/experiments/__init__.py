"""Grids of instances, methods and seeds, computed in parallel and saved one run at a time."""
