"""Find the prompts that a suite sent: where each is written in the project, and which role it has."""
