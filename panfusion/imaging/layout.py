"""Layout distance maps: what is valid, and how the ControlNet sees one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ..errors import PanFusionError

OPENING = 1.3  # an opening counts as this many times as far as the farthest surface


def check_distances(layout: ArrayLike) -> np.ndarray:
    """An H x W float32 map of metres with infinity at the openings, which may come as infinity or
    as zero.
    """
    distances = np.asarray(layout)
    if distances.ndim != 2 or distances.dtype.kind not in "fiu":
        raise PanFusionError(
            f"a layout is a 2D array of metres, not {distances.dtype} of shape {distances.shape}"
        )
    height, width = distances.shape
    if height == 0 or width != 2 * height:
        raise PanFusionError(
            f"a layout must be 2:1, like the panorama, but this one is {width} x {height}"
        )
    if np.isnan(distances).any() or (distances < 0).any():
        raise PanFusionError(
            "the layout holds NaN or negative distances; mark openings with 0 or infinity"
        )
    # Blender's depth pass gives 1e10 where a ray hits nothing, or 65,504 once saved as half floats.
    surface = (distances > 0) & (distances < 65_504)
    if not surface.any():
        raise PanFusionError("the layout holds no surface: every distance is 0 or infinite")
    return np.where(surface, distances, np.inf).astype(np.float32)


def _spread(plane: np.ndarray, height: int) -> np.ndarray:
    """At (height, 2 * height), with the least value 0 and the greatest 1."""
    plane = np.asarray(
        Image.fromarray(plane).resize((2 * height, height), Image.Resampling.BILINEAR)
    )
    return (plane - plane.min()) / max(float(np.ptp(plane)), 1e-6)


def condition(layout: ArrayLike, height: int) -> np.ndarray:
    """A distance map as the paper's ControlNet takes it: the nearest -1 and the farthest 1."""
    distances = check_distances(layout)
    surface = np.isfinite(distances)
    distances[~surface] = OPENING * distances[surface].max()
    return 2 * _spread(distances, height) - 1


def inverse_depth(layout: ArrayLike, height: int) -> np.ndarray:
    """A distance map as the public depth ControlNets take it: one over the distance, the nearest 1,
    the farthest 0.
    """
    return _spread(1 / check_distances(layout), height)


@dataclass(frozen=True)
class Encoding:
    encode: Callable[[ArrayLike, int], np.ndarray]
    strength: float  # the usual scale of the ControlNet's residuals
    until: float  # the share of the steps that it steers


# A depth ControlNet that steers to the end paints a bare room, since the layout has no furniture.
ENCODINGS = {
    "distance": Encoding(condition, 1, 1),
    "inverse_depth": Encoding(inverse_depth, 0.75, 0.6),
}
