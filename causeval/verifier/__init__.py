"""Plan runs, schedule them and decide verdicts."""
