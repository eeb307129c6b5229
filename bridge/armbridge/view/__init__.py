"""The mirror: the measured and the predicted arm, in a window or a video."""
