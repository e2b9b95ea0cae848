"""The main job and its steps: open a project, make the first pass, verify, and report."""
