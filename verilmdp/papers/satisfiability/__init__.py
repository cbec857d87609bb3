"""The round trip between formulas and latent MDPs."""
