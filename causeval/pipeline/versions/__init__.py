"""The two jobs that set one version of a project against another: `compare` and `prune`."""
