"""The mutants of scripts/mutate_checker.py."""
