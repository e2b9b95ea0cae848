"""Run evals against a prompt and return outcomes."""
