"""How well a picture's edges lie on a room's outline.

Furniture hides walls, so edges say more than areas.
"""

import numpy as np

from ..imaging import sphere


def wall_mask(layout: np.ndarray) -> np.ndarray:
    """Where a distance map shows neither floor nor ceiling, which are where it keeps its height
    from row to row.
    """
    points = np.where(np.isfinite(layout), layout, np.nan)[..., None] * sphere.directions(
        len(layout)
    )
    steps = np.diff(points, axis=0)
    is_level = np.abs(steps[..., 2]) < 0.2 * np.linalg.norm(steps, axis=-1)
    level = np.pad(is_level, ((1, 0), (0, 0))) | np.pad(is_level, ((0, 1), (0, 0)))
    return np.isfinite(layout) & ~level


def row_steps(picture: np.ndarray) -> np.ndarray:
    """The step in colour from each row to the next."""
    return np.abs(np.diff(picture.astype(np.float32), axis=0)).sum(-1)
