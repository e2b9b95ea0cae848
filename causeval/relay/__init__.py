"""Observe the model calls of a run through a server on loopback. Nothing here knows about rules."""
