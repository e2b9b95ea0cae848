"""Find the prompts that a suite sent: where each stands in the project, and whose it is."""
