"""An emulated arm: a simulated one behind a servo family's real bytes and a wire that takes time."""
