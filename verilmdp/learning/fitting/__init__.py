"""Maximum likelihood for a latent MDP: a mixture of products of categorical distributions."""
