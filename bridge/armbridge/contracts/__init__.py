"""What the loop has agreed with the backends below it and the sinks beside it."""
