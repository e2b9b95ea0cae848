"""Drive a program through scripted steps, or with an agent, and check what it does."""
