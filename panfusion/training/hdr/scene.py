"""A true HDRI, with what is known about it."""

from dataclasses import dataclass
from enum import IntFlag

import numpy as np

from ...hdr.features import ROWS
from ...hdr.hints import Hints
from ...hdr.network import Thing
from ...imaging import sphere

Rng = np.random.Generator

RAYS = sphere.directions(ROWS).astype(np.float32)
AREAS = sphere.solid_angles(ROWS).astype(np.float32)[..., None]
UP = RAYS[..., 2:]
SUN_RADIUS = np.radians(2.5)


class Label(IntFlag):
    """A pixel has the bit of each thing that it may show, so an unsure label is still of use."""

    SURFACE = 1 << Thing.SURFACE
    SKY = 1 << Thing.SKY
    WINDOW = 1 << Thing.WINDOW
    LAMP = 1 << Thing.LAMP
    ANYTHING = SURFACE | SKY | WINDOW | LAMP
    SUN = 1 << len(Thing)  # besides those: the sun or the moon is here, perhaps hidden


@dataclass(frozen=True)
class Scene:
    radiance: np.ndarray  # (ROWS, 2 * ROWS, 3)
    labels: np.ndarray  # (ROWS, 2 * ROWS) uint8
    hints: Hints


def around_sun(direction: np.ndarray) -> np.ndarray:
    """The labels that mark a sun."""
    return np.where(RAYS @ direction > np.cos(SUN_RADIUS), Label.SUN, 0).astype(np.uint8)


def between(rng: Rng, low: float, high: float) -> float:
    """Evenly on a scale of stops."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
