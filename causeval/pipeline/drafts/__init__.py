"""The jobs that draft evals and review them: `generate`, `review` and `--suggest`."""
