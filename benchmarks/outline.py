"""How well a picture's edges lie on a room's outline. Furniture hides walls, so edges say more than areas."""

import numpy as np

from panfusion import sphere


def wall_mask(layout: np.ndarray, floor: float, ceiling: float) -> np.ndarray:
    """Where a distance map shows wall, given the heights of the floor and the ceiling from the viewpoint."""
    heights = layout * sphere.directions(len(layout))[..., 2]
    return (heights > floor + 0.01) & (heights < ceiling - 0.01)


def row_steps(picture: np.ndarray) -> np.ndarray:
    """The step in colour from each row to the next."""
    return np.abs(np.diff(picture.astype(np.float32), axis=0)).sum(-1)


def outline_contrast(picture: np.ndarray, walls: np.ndarray) -> float:
    """The mean step in colour across the top and bottom edges of a mask of the walls."""
    return float(row_steps(picture)[np.diff(walls, axis=0)].mean())


def ceiling_offsets(picture: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """For each column, the rows from the true top of the wall to where the picture first turns blue."""
    blue = picture[..., 2] > 1.5 * picture[..., 0]
    return np.abs(blue.argmax(0) - walls.argmax(0))
