"""Rigid-body dynamics and the drives, in compiled kernels."""
