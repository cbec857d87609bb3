"""Environments, and playing episodes in them."""
