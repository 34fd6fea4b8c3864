"""Gives a picture of the outdoors one sun, or one moon, or none."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging import sphere
from ..imaging.color import LUMA
from .features import FINE_ROWS, ROWS, pooled
from .gains import Enlarged, limit
from .hints import Hints
from .levels import luminance, stretched
from .network import Thing
from .reading import Reading
from .sun import HARD, SOFT, Disc

LEAST_SHARE = 0.05  # of all the light: a weaker sun casts no shadow worth having
# The least and the most that a sun has under a clear sky.
CLEAR_SHARES = {"day": (0.5, 0.8), "sunset": (0.3, 0.8)}
NEAR = np.radians(9)  # how far from its likeliest place a sun may be
# Times the mean radiance: the most that a cloud, a glint or the glare around the sun may have.
GLARE = 25.0
OVERCAST_GLARE = 3.0  # the same under an overcast sky, times that sky
DAY_SKY = 0.3  # where no hour is given, a picture whose sky is brighter shows a day

_RAYS = sphere.directions(ROWS)
_FINE_RAYS = sphere.directions(FINE_ROWS)


def _direction(reading: Reading) -> np.ndarray:
    """The middle of the brightest pixels near the likeliest place."""
    places = reading.sun_places.numpy().ravel()
    rays = _FINE_RAYS.reshape(-1, 3)
    likely = rays[np.argsort(places)[-64:]]
    # Near the zenith a place is small, so the likeliest is the one with most around it.
    around = (likely @ rays.T > np.cos(NEAR / 2)) @ places
    is_near = (_RAYS @ likely[around.argmax()] > np.cos(NEAR)) & (_RAYS[..., 2] > 0)
    chances = Enlarged(reading.sun_places, ROWS)[:][0].numpy()[is_near]
    brightness = stretched(luminance(reading.picture))[0].numpy()[is_near]
    middle = ((chances + 1e-12) * (brightness / brightness.max()) ** 4) @ _RAYS[is_near]
    return middle / np.linalg.norm(middle)


def _sky_mean(values: np.ndarray, reading: Reading) -> float:
    """Of a (ROWS, 2 * ROWS) map."""
    sky = reading.things[Thing.SKY].numpy() ** 2 + 1e-9
    fine = pooled(torch.from_numpy(values), ROWS // FINE_ROWS).numpy()
    return float(sphere.flux(sky * fine)[0] / sphere.flux(sky)[0])


def _is_day(reading: Reading, hints: Hints) -> bool:
    if hints.time is not None:
        return hints.time in ("day", "sunset")
    return _sky_mean(luminance(reading.picture)[0].numpy(), reading) > DAY_SKY


def _lamps(reading: Reading, hints: Hints, sun: np.ndarray) -> Tensor:
    """A fine mask of where lamps may be far brighter than the sky. By day that is nowhere."""
    chances = reading.things[[Thing.LAMP, Thing.WINDOW]].sum(0, keepdim=True)
    if _is_day(reading, hints):
        return torch.zeros_like(chances)
    visible = float(sphere.flux(luminance(reading.picture)[0].numpy())[0])
    if float(reading.sun_flux.numpy() @ LUMA) > 0.2 * visible:
        chances = chances * torch.from_numpy(_FINE_RAYS @ sun < np.cos(NEAR))
    return F.max_pool2d((chances > 0.25).float(), 3, 1, 1)


def _ceiling(grey: np.ndarray, reading: Reading, hints: Hints) -> float:
    """The radiance above which a thing would pass for a sun. It is never below white."""
    if hints.weather == "overcast":
        sky = _sky_mean(np.log(grey + 1e-6), reading)
        return max(1.0, OVERCAST_GLARE * float(np.exp(sky)))
    mean = sphere.flux(grey)[0] / (4 * np.pi)
    without_glare = sphere.flux(np.minimum(grey, GLARE * mean))[0] / (4 * np.pi)
    return max(1.0, GLARE * float(without_glare))


def _disc(direction: np.ndarray, flux: np.ndarray, other_flux: float, hints: Hints) -> Disc | None:
    share = flux @ LUMA / (flux @ LUMA + other_flux)
    if hints.weather == "clear" and hints.time != "night":
        share = np.clip(share, *CLEAR_SHARES[hints.time or "day"])
    if share < LEAST_SHARE:
        return None
    # A blue sky or blue snow suggests a blue sun to the network, but air only ever reddens it.
    colour = np.minimum.accumulate(flux)
    flux = colour / (colour @ LUMA) * other_flux * share / (1 - share)
    return Disc(direction, flux, spread=float(np.interp(share, [LEAST_SHARE, 0.2], [SOFT, HARD])))


def gather_sun(
    radiance: np.ndarray, small: np.ndarray, reading: Reading, hints: Hints
) -> Disc | None:
    """In place: dim all that could pass for a sun, and return the one that there is to be.

    `small` is the same radiance with ROWS rows.
    """
    ceiling = _ceiling(small @ LUMA, reading, hints)
    direction = _direction(reading)
    lamps = _lamps(reading, hints, direction)
    dimmed = small.copy()
    limit(dimmed, ceiling, lamps)
    limit(radiance, ceiling, lamps)
    if hints.weather == "overcast" or hints.time == "dusk":
        return None
    is_near = (_RAYS @ direction > np.cos(NEAR))[..., None]
    flux = reading.sun_flux.numpy() + sphere.flux((small - dimmed) * is_near)
    return _disc(direction, flux, float(sphere.flux(dimmed) @ LUMA), hints)
