"""Show the results of `compare` and `prune`."""
