"""Grids of instances, methods and seeds, run in parallel and kept cell by cell."""
