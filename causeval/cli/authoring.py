"""generate and review."""

COMMANDS = ()
