"""What to do with a policy: evaluate it, follow it, compress it, and compare it with baselines."""
