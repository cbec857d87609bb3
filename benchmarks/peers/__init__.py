"""The other solvers, and plain methods, that we are timed beside."""
