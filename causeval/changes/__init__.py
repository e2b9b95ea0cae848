"""Compare two sets of rules, and what protects them."""
