"""Lists the lamps, windows and bright patches of an HDRI, so that real lamps can take their place."""

from dataclasses import dataclass

import numpy as np

from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.resize import Kernel, resample, shrunk

ROWS = 128
MAX_SOURCES = 16
# A source takes the light this near its middle, so a long window becomes several.
GATHER = np.radians(24)
BRIGHTEST = 0.04  # the share of the sphere that counts as a source where nothing stands out more


@dataclass(frozen=True)
class Source:
    direction: list[float]  # towards its middle
    flux: list[float]  # its radiance above the floor, times its solid angle, in linear Rec.709
    width: float  # degrees: those of an even rectangle that is as spread out
    height: float


@dataclass(frozen=True)
class Sources:
    """The panorama is these sources, and what is left when every channel is limited to `floor`."""

    floor: float
    sources: list[Source]


def _source(rays: np.ndarray, flux: np.ndarray) -> Source:
    weights = flux @ LUMA
    middle = weights @ rays
    middle /= np.linalg.norm(middle)
    yaw = np.degrees(-np.arctan2(middle[1], middle[0]))
    _, right, down = sphere.axes(yaw, np.degrees(np.arcsin(middle[2].clip(-1, 1))))

    def extent(axis: np.ndarray) -> float:
        variance = np.average((rays @ axis) ** 2, weights=weights)
        return round(float(np.degrees(np.sqrt(12 * variance + (np.pi / ROWS) ** 2))), 1)

    return Source(
        middle.round(4).tolist(),
        [float(f"{one:.4g}") for one in flux.sum(0)],
        extent(right),
        extent(down),
    )


def find_sources(radiance: np.ndarray) -> Sources:
    """The strongest first."""
    small = resample(shrunk(radiance, 1024), 2 * ROWS, Kernel.BOX)
    areas = np.broadcast_to(sphere.solid_angles(ROWS), small.shape[:2])
    brightness = small.max(-1)
    order = np.argsort(brightness, axis=None)
    covered = areas.ravel()[order].cumsum() / (4 * np.pi)
    median, bright = brightness.ravel()[order[np.searchsorted(covered, [0.5, 1 - BRIGHTEST])]]
    floor = float(min(4 * median, bright))

    lit = brightness > floor
    rays = sphere.directions(ROWS)[lit]
    flux = (small[lit] - floor).clip(0) * areas[lit][:, None]
    cells = sphere.evenly(400)
    nearness = (cells @ rays.T - np.cos(GATHER)).clip(0)
    sources: list[Source] = []
    left = flux @ LUMA
    least = 0.004 * left.sum()
    while len(sources) < MAX_SOURCES and left.sum() > least:
        taken = (nearness[(nearness @ left).argmax()] > 0) & (left > 0)
        sources.append(_source(rays[taken], flux[taken]))
        left[taken] = 0
    return Sources(floor, sorted(sources, key=lambda source: -float(LUMA @ source.flux)))
