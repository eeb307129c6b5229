"""Predicted against measured: for a whole log, and live while the arm runs."""
