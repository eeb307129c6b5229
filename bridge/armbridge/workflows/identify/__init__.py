"""The `identify` job: logs in, a corrected arm file, URDF and report out."""
