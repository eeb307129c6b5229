"""Collision-free moves in the least time: search, smoothing, timing and inverse kinematics."""
