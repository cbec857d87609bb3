"""Planning with neither a horizon nor a discount."""
