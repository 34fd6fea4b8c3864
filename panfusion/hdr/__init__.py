"""Gives an 8-bit panorama back the light that clipping and tone mapping took from it."""

import numpy as np

from ..errors import PanFusionError
from ..imaging.color import from_srgb8
from .hints import NO_HINTS, Hints


def expand(image: np.ndarray, hints: Hints = NO_HINTS) -> np.ndarray:
    """An H x 2H x 3 uint8 sRGB panorama as float32 linear radiance at the same exposure."""
    image = np.asarray(image)
    if (
        image.dtype != np.uint8
        or image.ndim != 3
        or image.shape[1:] != (2 * len(image), 3)
        or not image.size
    ):
        raise PanFusionError(
            f"expected an H x 2H x 3 array of uint8, not {image.dtype} of shape {image.shape}"
        )
    from .recovery import recover  # `main_light` works without torch

    return recover(from_srgb8(image), hints)
