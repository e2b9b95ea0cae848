"""One interface for every judge. What a judge is asked stays with the feature that asks."""
