"""Grade answers by rubric: probabilities from a judge, and exact conditions in code."""
