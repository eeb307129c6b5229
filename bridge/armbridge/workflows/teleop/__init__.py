"""Teleoperation: a follower arm copies a leader arm that is moved by hand."""
