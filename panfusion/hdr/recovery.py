"""Recovers the true light of an 8-bit panorama of any size."""

import numpy as np
from torch import nn

from ..imaging.resize import Kernel, resample, shrunk
from .features import ROWS
from .gains import lift
from .hints import NO_HINTS, Hints
from .levels import clipping
from .reading import planes, read
from .sun import Disc
from .sun_finding import gather_sun
from .windows import brighten_windows

PLAIN = 0.002  # a picture that varies less is one colour, and shows no light to recover


def recover_broad(
    linear: np.ndarray, hints: Hints = NO_HINTS, members: nn.ModuleList | None = None
) -> Disc | None:
    """In place: turn (H, 2H, 3) float32 linear values from 0 to 1 into radiance, but for the sun.

    That is returned, so that it can be added at the final size, and stay small.
    """
    reading = read(linear, hints, members)
    if reading.picture.std((1, 2)).max() < PLAIN:
        return None
    lift(linear, reading)
    small = resample(shrunk(linear, 2 * ROWS), 2 * ROWS, Kernel.BOX)
    if reading.indoors:
        brighten_windows(linear, small, reading, hints)
        return None
    return gather_sun(linear, small, reading, hints)


def recover(
    linear: np.ndarray, hints: Hints = NO_HINTS, members: nn.ModuleList | None = None
) -> np.ndarray:
    """The same with the sun too."""
    sun = recover_broad(linear, hints, members)
    if sun is not None:
        sun.add_to(linear)
    return linear


def restore_tones(radiance: np.ndarray, picture: np.ndarray) -> None:
    """In place: all but the clipped pixels go back to the values that they have in the picture."""
    clipped = clipping(planes(picture))[0, ..., None].numpy()
    radiance[:] = picture + (radiance - picture) * clipped
