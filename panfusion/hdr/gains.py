"""Turns the pixels of a picture of any size into radiance, as the networks' reading says."""

import numpy as np
import torch
from torch import Tensor

from .features import ROWS
from .levels import KNOTS, RAMPS, curve_steps, luminance, ramps
from .network import blurred
from .reading import Reading, planes

SMOOTHING = 3.0  # degrees. On the sphere, so that the gains have no pinch at the poles.
CODE = 0.009  # the step between the brightest values of 8-bit sRGB, in linear light
DRIFT = 1.06  # the most that the median mid-tone may gain or lose
# The most that red, green and blue may gain, times the gain of the pixel's luminance. Skies are
# often painted with blue at its limit, and would turn violet.
SATURATING = torch.tensor([3.0, 3.0, 1.5])[:, None, None]
BAND = 2**17  # pixels: so many are worked on at once, which fit in a processor's cache
_TABLE = torch.linspace(0, 1, 4096)


class Enlarged:
    """Small (C, h, 2h) maps at the size of a panorama, made a few rows at a time.

    They have no seam, and one value at each pole.
    """

    def __init__(self, maps: Tensor, height: int) -> None:
        count = maps.shape[1]
        poles = maps[:, [0, -1]].mean(2, keepdim=True).expand(-1, -1, 2 * count)
        maps = torch.cat([poles[:, :1], maps, poles[:, 1:]], 1)
        columns = (torch.arange(2 * height) + 0.5) * (count / height) - 0.5
        left = columns.floor().long()
        right = (left + 1) % (2 * count)
        self._wide = maps[..., left].lerp_(maps[..., right], columns - left)
        middles = [0, *(np.arange(count) + 0.5) / count, 1]
        places = np.interp((np.arange(height) + 0.5) / height, middles, np.arange(count + 2))
        self._rows = torch.from_numpy(places).float()

    def __getitem__(self, rows: slice) -> Tensor:
        places = self._rows[rows]
        above = places.long()
        return self._wide[:, above].lerp_(self._wide[:, above + 1], places.frac()[:, None])


def bands(height: int) -> list[slice]:
    step = max(1, BAND // (2 * height))
    return [slice(top, top + step) for top in range(0, height, step)]


def _without_steps(pixels: Tensor, smooth: Tensor) -> Tensor:
    """Where a pixel is within a few codes of its surroundings, it takes their value.

    The gain is steep near white, and would make bands of 8-bit steps and blotches of JPEG's noise.
    """
    difference = smooth.sub_(pixels)
    trust = (2 - difference.abs() / (2 * CODE)).clamp_(0, 1)
    return difference.mul_(trust).add_(pixels).clamp_(0, 1)


def _look_up(curve: Tensor, values: Tensor) -> Tensor:
    return curve.take((values * (len(curve) - 1) + 0.5).long())


def _regional_gain(reading: Reading) -> Tensor:
    """So scaled that the middle one of the mid-tones keeps its level."""
    is_middling = (luminance(reading.picture) - KNOTS[0]).abs() < KNOTS[0] / 3
    if not is_middling.any():
        return reading.regional
    middle = Enlarged(reading.regional, ROWS)[:][is_middling].median()
    return reading.regional * middle.clamp(1 / DRIFT, DRIFT) / middle


def lift(linear: np.ndarray, reading: Reading) -> None:
    """In place: undo the tone curve of an (H, 2H, 3) picture, and add its highlights."""
    height = len(linear)
    steps = torch.stack(curve_steps(_TABLE))
    curve = 1 + reading.curve @ steps
    # Each cell's light is shared among the pixels that are on the ramp there.
    lacking = blurred(luminance(reading.highlights), SMOOTHING)
    lit = blurred(luminance(reading.features.ramps), SMOOTHING)
    coloured = blurred(reading.highlights.sum(0), SMOOTHING)
    shares = lacking / (lit + 1e-6)
    untinted = (shares * blurred(reading.features.ramps, SMOOTHING)).sum(0)
    tint = (coloured + 1e-6) / (untinted + 1e-6)
    maps = Enlarged(torch.cat([_regional_gain(reading), shares[:, 0], tint]), height)
    smooth = Enlarged(reading.picture, height) if height > ROWS else None
    for rows in bands(height):
        pixels = planes(linear[rows]).contiguous()
        guide = pixels if smooth is None else _without_steps(pixels, smooth[rows])
        regional, ramp_gains, tints = maps[rows].split([1, RAMPS, 3])
        most = _look_up(curve, luminance(guide)) * SATURATING
        gain = torch.minimum(_look_up(curve, guide), most).mul_(regional)
        gain.addcmul_(tints, ramps(guide).mul_(ramp_gains).sum(0))
        planes(linear[rows]).mul_(gain)


def limit(radiance: np.ndarray, ceiling: float, spared: Tensor) -> None:
    """In place: dim what is brighter than the ceiling, but for a small mask. Colours are kept."""
    enlarged = Enlarged(spared, len(radiance))
    for rows in bands(len(radiance)):
        if radiance[rows].max() > ceiling:
            band = planes(radiance[rows])
            dimming = ceiling / luminance(band).clamp_(min=ceiling)
            band.mul_(dimming.lerp_(torch.ones(()), enlarged[rows]))
