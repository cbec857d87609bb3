"""Properties of models: separation, decoding, rank and distance."""
