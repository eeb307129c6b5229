"""Everything that calls PyBullet without a window."""
