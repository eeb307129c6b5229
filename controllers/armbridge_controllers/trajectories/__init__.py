"""Targets as functions of time."""
