"""Make a prompt that lacks a rule and is otherwise the same."""
