"""The terminal while an arm runs, and when it has stopped."""
