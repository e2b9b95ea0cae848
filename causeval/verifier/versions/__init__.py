"""Set two versions of a project against each other, for `compare` and `prune`. See docs/compare.md."""
