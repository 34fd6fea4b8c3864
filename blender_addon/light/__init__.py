"""Plans the light of a room from a copy of the scene.

Positions are in metres from the room's eye.
"""

import numpy as np

LUMA = np.array([0.2126, 0.7152, 0.0722])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-30)


def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second).sum(-1)


def tangents(normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two axes across each normal, of which the first is level.

    With the normal they are right-handed.
    """
    is_level = np.abs(normals[..., 2:]) > 0.999
    across = unit(np.cross(np.where(is_level, (0, 1, 0), (0, 0, 1)), normals))
    return across, np.cross(normals, across)
