"""Draft an eval, prove it, and write it into a file. The jobs that do so are in `pipeline/drafts`."""
