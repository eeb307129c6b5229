"""The MCAP container, in bulk and tolerant of damage, which the `mcap` package's classes are not."""
