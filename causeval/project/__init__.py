"""Load a project's config, prompts and native evals."""
