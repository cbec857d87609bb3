"""What a model is like: separation, decodability, rank, and distance from another."""
