"""Gives a painted landscape one sun, in a chosen place and with a real day's share of the light."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.resize import blur, resample

# Degrees: hills and trees that are lower stay as they are when the glow is raised or lowered.
SKYLINE = 14.0
# Times the mean of the sky: the most that is left of a painted sun, or of its reflection.
GLARE = 4.0
# The optical depth of clear air overhead, for red, green and blue.
EXTINCTION = np.array([0.08, 0.13, 0.24])
MOONLIGHT = np.array([0.55, 0.72, 1.0])
# Degrees: the deviation of a sun's profile, in clear air and behind cloud.
HARD = 0.25
SOFT = 1.5

Place = tuple[float, float]  # degrees to the right of the middle column, and above the horizon


@dataclass(frozen=True)
class Disc:
    """A sun or a moon, ready to be drawn at any size."""

    direction: np.ndarray
    flux: np.ndarray  # for each channel
    spread: float  # degrees: the deviation of its profile

    def add_to(self, radiance: np.ndarray) -> None:
        height = len(radiance)
        spread = max(np.radians(self.spread), 1 / height)
        rows = sphere.rows_near(self.direction, 4 * spread, height)
        profile = np.exp((sphere.directions(height, rows) @ self.direction - 1) / spread**2)
        profile /= (profile * sphere.solid_angles(height)[rows]).sum()
        radiance[rows] += (profile[..., None] * self.flux).astype(np.float32)


@dataclass(frozen=True)
class Sun:
    lowest: float  # degrees above the horizon
    highest: float
    share: float  # of all the light
    spread: float = HARD
    haze: float = 1  # times the extinction of clear air
    is_moon: bool = False


def sun_for(time: str, weather: str | None) -> Sun | None:
    """None where neither the sun nor the moon casts shadows.

    Weather that is not stated is fine by day.
    """
    if time == "night":
        return Sun(16, 65, 0.6, is_moon=True) if weather == "clear" else None
    if time == "dusk" or weather not in (None, "clear", "cloudy"):
        return None
    sun = Sun(4, 15, 0.58, haze=1.7) if time == "sunset" else Sun(16, 65, 0.58)
    return replace(sun, share=0.2, spread=SOFT) if weather == "cloudy" else sun


def _elevations(height: int) -> np.ndarray:
    return 90 - (np.arange(height) + 0.5) * 180 / height


def painted_sun(linear: np.ndarray) -> Place:
    """The middle of the brightest glow above the horizon."""
    glow = blur(resample(linear, 256), 48) @ LUMA
    sky = glow[:62]
    weights = (sky - 0.93 * sky.max()).clip(0) * sphere.solid_angles(128)[:62]
    rays = sphere.directions(128)[:62]
    weights *= rays @ rays[np.unravel_index(sky.argmax(), sky.shape)] > 0.9
    x, y, z = np.tensordot(weights, rays, 2)
    return float(np.degrees(-np.arctan2(y, x))), float(np.degrees(np.arctan2(z, np.hypot(x, y))))


def choose_place(sun: Sun, painted: Place, offered: Sequence[Place]) -> Place:
    """Of the offered places, the one that suits the hour and moves the painted glow least.

    Else the painted one.
    """
    elevation = float(np.clip(painted[1], sun.lowest, sun.highest))
    suitable = [place for place in offered if sun.lowest <= place[1] <= sun.highest]
    return min(
        suitable or offered or [(painted[0], elevation)],
        key=lambda place: abs(place[1] - elevation),
    )


def move_glow(linear: np.ndarray, painted: Place, wanted: Place) -> np.ndarray:
    """Turn a panorama, and stretch its sky, so that the painted glow is at the wanted place."""
    height = len(linear)
    turned = np.roll(linear, round((wanted[0] - painted[0]) / 180 * height), 1)
    target = float(np.clip(wanted[1], 2, 80))
    # More would bend things out of shape.
    source = float(np.clip(painted[1], target / 2, min(2 * target, 85)))
    skyline = min(SKYLINE, 0.6 * min(source, target))
    # The glow's middle keeps its shape.
    core = min(min(target, source) - skyline, 90 - max(target, source)) / 2
    new, old = ([-90, skyline, middle - core, middle + core, 90] for middle in (target, source))
    shown = np.interp(_elevations(height), new, old)
    rows = ((90 - shown) / 180 * height - 0.5).clip(0, height - 1)
    above = np.minimum(rows.astype(int), height - 2)
    blend = (rows - above).astype(np.float32)[:, None, None]
    return turned[above] * (1 - blend) + turned[above + 1] * blend


def remove_suns(radiance: np.ndarray) -> None:
    """Dim, in place, whatever is far brighter than the sky and than white."""
    step = max(1, len(radiance) // 256)
    sky = resample(np.minimum(radiance[::step, ::step], 2), 64)[:16] @ LUMA
    ceiling = max(
        1.0, GLARE * float(np.average(sky.mean(1), weights=sphere.solid_angles(32)[:16, 0]))
    )
    np.minimum(radiance, ceiling, out=radiance)


def add_sun(radiance: np.ndarray, sun: Sun, place: Place) -> None:
    """In place. The lower it stands, the redder it is."""
    direction = sphere.axes(*place)[0]
    colour = MOONLIGHT if sun.is_moon else np.exp(-sun.haze * EXTINCTION / max(direction[2], 0.1))
    flux = colour / (colour @ LUMA) * (sphere.flux(radiance) @ LUMA) * sun.share / (1 - sun.share)
    Disc(direction, flux, sun.spread).add_to(radiance)
