"""Finds the sun, or else the main light, of an HDRI."""

from dataclasses import dataclass

import numpy as np

from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.resize import Kernel, resample, shrunk

ROWS = 128
# the radii within which a light is looked for
POINT = np.radians(4)
BROAD = np.radians(30)
LEAST_SHARE = 0.02


@dataclass(frozen=True)
class Light:
    """All that is above `floor` within `reach` of `direction`. Angles are in degrees."""

    direction: list[float]  # towards the light
    colour: list[float]  # linear Rec.709, with 1 as the greatest
    # Times the colour, the irradiance on a surface that faces it, as for a Blender sun lamp.
    strength: float
    angle: float  # the diameter of an even disc that is as wide
    share: float  # of all the panorama's light
    reach: float
    floor: float


def _within(
    radiance: np.ndarray, direction: np.ndarray, reach: float, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """The directions and the fluxes above `floor` of the pixels in a cone."""
    rows = sphere.rows_near(direction, reach, len(radiance))
    ys, xs = np.nonzero(radiance[rows].max(-1) > floor)
    rays = sphere.directions_at(ys + rows.start, xs, len(radiance))
    flux = (radiance[rows][ys, xs] - floor).clip(0) * sphere.solid_angles(len(radiance))[
        ys + rows.start
    ]
    inside = rays @ direction > np.cos(reach)
    return rays[inside], flux[inside]


def _centred(
    radiance: np.ndarray, direction: np.ndarray, reach: float, floor: float
) -> tuple[np.ndarray, float]:
    """Move a cone onto the middle of the light in it. Returns its direction and its flux."""
    for _ in range(3):
        rays, flux = _within(radiance, direction, reach, floor)
        if not flux.any():
            return direction, 0
        middle = (flux @ LUMA) @ rays
        direction = middle / np.linalg.norm(middle)
    return direction, float(flux.sum(0) @ LUMA)


def main_light(radiance: np.ndarray, smaller: np.ndarray | None = None) -> Light | None:
    """None where no light stands out, as under an overcast sky.

    A `smaller` copy, if there is one, saves time.
    """
    middling = shrunk(radiance if smaller is None else smaller, 1024)
    small = resample(middling, 2 * ROWS, Kernel.BOX)
    total = float(sphere.flux(middling) @ LUMA)
    floor = 3 * float(sphere.flux(np.minimum(small @ LUMA, total / np.pi))[0]) / (4 * np.pi)

    def best(reach: float, rows: int) -> tuple[np.ndarray, float]:
        coarse = resample((small - floor).clip(0), 2 * rows) @ LUMA
        return _centred(
            small, sphere.directions(rows).reshape(-1, 3)[coarse.argmax()], reach, floor
        )

    (point, point_flux) = best(POINT, ROWS // 2)
    (broad, broad_flux) = best(BROAD, 8)
    direction, reach = (point, POINT) if point_flux > 0.5 * broad_flux else (broad, BROAD)
    source = radiance if reach == POINT else middling
    direction, _ = _centred(source, direction, reach, floor)
    rays, flux = _within(source, direction, reach, floor)
    cosines = (rays @ direction).clip(max=1)
    weights = flux @ LUMA
    if weights.sum() <= LEAST_SHARE * total:
        return None
    irradiance = cosines @ flux
    # The mean distance from the middle of an even disc is a third of its diameter.
    angle = max(3 * np.average(np.arccos(cosines), weights=weights), np.pi / len(source))
    return Light(
        direction=direction.round(6).tolist(),
        colour=(irradiance / irradiance.max()).round(4).tolist(),
        strength=float(irradiance.max()),
        angle=round(float(np.degrees(angle)), 2),
        share=round(float(weights.sum() / total), 3),
        reach=round(float(np.degrees(reach))),
        floor=floor,
    )
