"""How well a picture's edges lie on a room's outline. Furniture hides walls, so edges say more than areas."""

import numpy as np


def _edges(picture: np.ndarray) -> np.ndarray:
    return np.abs(np.diff(picture.astype(np.float32), axis=0)).sum(-1)


def outline_contrast(picture: np.ndarray, walls: np.ndarray) -> float:
    """The mean step in colour across the top and bottom edges of a mask of the walls."""
    return float(_edges(picture)[np.diff(walls, axis=0)].mean())


def ceiling_offsets(picture: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """For each column, the rows from the true top of the wall to where the picture first turns blue."""
    blue = picture[..., 2] > 1.5 * picture[..., 0]
    return np.abs(blue.argmax(0) - walls.argmax(0))
