"""Modules that run in the user's own Python, which may be older and lack causeval. They import nothing of ours."""
