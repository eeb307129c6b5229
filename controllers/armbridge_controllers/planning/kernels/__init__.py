"""The compiled parts of planning. They allocate only on the stack, so threads may share what they read."""
