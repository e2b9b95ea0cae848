"""Draft evals, prove them, and stage them for review."""
