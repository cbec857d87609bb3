"""The formats of models."""
