"""Episode logs and histories."""
