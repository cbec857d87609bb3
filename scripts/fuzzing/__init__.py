"""The targets of scripts/fuzz.py."""
