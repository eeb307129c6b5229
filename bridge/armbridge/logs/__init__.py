"""Logs: our own, written and read without loss, and those of other programs."""
