"""The vocabulary: models, policies and certificates."""
