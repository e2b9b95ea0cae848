"""Fake tools for the model under test."""
