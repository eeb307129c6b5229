"""The simulated arm in PyBullet, and the emulators that put it behind a family's bytes."""
