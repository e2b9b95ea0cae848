"""Find the suites in a folder, so that a scan can end with a command that works. Nothing is run."""
