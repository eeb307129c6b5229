"""Doing a log again: in the mirror, through a controller, or on an arm."""
