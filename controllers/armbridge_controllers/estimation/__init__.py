"""Recorded runs, and what the model predicts for them."""
