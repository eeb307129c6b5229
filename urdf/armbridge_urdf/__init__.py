"""Reads, checks and writes robot descriptions, and holds the built-in arms."""
