"""Start runs warm: import a Python suite's libraries once, and fork for each run. Node does run after run instead."""
