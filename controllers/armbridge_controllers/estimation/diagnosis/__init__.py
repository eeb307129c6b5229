"""From the difference between a model and a recording to its likely causes."""
