import numpy as np


def pixels_of(picture, colour, tolerance=25):
    """The x and y (N, 2) of the pixels that have about this colour."""
    near = np.abs(picture[..., :3] - 255 * np.array(colour[:3])).max(axis=2) < tolerance
    return np.argwhere(near)[:, ::-1]
