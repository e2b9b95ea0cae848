"""The adapter for any command: it finds the cases in what the command writes and prints."""
