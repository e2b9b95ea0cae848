"""Wire the stages into jobs."""
