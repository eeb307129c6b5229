"""Each servo family's firmware, emulated."""
