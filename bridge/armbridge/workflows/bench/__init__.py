"""Scores runs as they happen, and holds them to the tolerances of a bench test."""
