"""Grade one answer: deterministic checks, then the judge."""
