"""One joint on the bench: the test signals, and the figures that its answers give."""
