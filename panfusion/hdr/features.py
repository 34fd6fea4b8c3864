"""Sums up a picture for the range network."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .levels import KNOTS, RAMPS, curve_steps, luminance, ramps

ROWS = 256  # of the picture that the network reads
CELL = 8  # pixels to the side of a cell, for which it gives one gain
CELL_ROWS = ROWS // CELL
FINE_ROWS = 2 * CELL_ROWS  # of the maps that say what things are
STEPS = len(KNOTS) - 1
DETAILS = 39  # planes, once the fine maps are cut up into cells
BINS = 32
DARKEST = 0.004

# The upper edges of the histogram's bins. They narrow towards white, where tone curves differ most.
_EDGES = (1 - torch.linspace(1, 0, BINS + 1)[1:-1] ** 2.2).contiguous()


class Features(NamedTuple):
    """All but the histogram are means over cells: (n, ..., CELL_ROWS, 2 * CELL_ROWS)."""

    linear: Tensor  # 3 channels
    steps: Tensor  # STEPS x 3: the picture, times each step of the tone curve
    ramps: Tensor  # RAMPS x 3: the picture, times each ramp
    extremes: Tensor  # 3 channels: how dark and how white it gets
    quarters: Tensor  # 5 channels, twice as fine: colour, contrast and whiteness
    grain: Tensor  # 1 channel, four times as fine: the brightness beside the cell's own
    histogram: Tensor  # (n, 2 * BINS): of the greatest and the least channel

    def details(self) -> Tensor:
        fine = [F.pixel_unshuffle(self.quarters, 2), F.pixel_unshuffle(self.grain, 4)]
        return torch.cat([*fine, self.extremes], 1)


def pooled(pixels: Tensor, size: int = CELL) -> Tensor:
    """The mean of each square of (..., H, W) pixels."""
    rows = pixels.unflatten(-2, (-1, size)).sum(-2)
    return rows.unflatten(-1, (-1, size)).sum(-1) / size**2


def _histogram(values: Tensor) -> Tensor:
    bins = torch.bucketize(values.flatten(), _EDGES)
    return torch.bincount(bins, minlength=BINS).log1p() / 4 - 1


def describe(linear: Tensor) -> Features:
    """Of one (3, ROWS, 2 * ROWS) picture in linear values from 0 to 1. There is no batch axis."""
    logs = (luminance(linear) + DARKEST).log() / 2 + 1
    weights = ramps(linear)
    half = CELL // 2
    contrast = (pooled(logs.square(), half) - pooled(logs, half).square()).clamp(min=0).sqrt()
    # A lamp or the sun may be a single pixel, a shade nearer to white than its glare.
    whiteness = -(1.005 - linear.mean(0, keepdim=True)).log() / 2
    quarters = [
        (pooled(linear, half) + DARKEST).log() / 2 + 1,
        4 * contrast,
        F.max_pool2d(whiteness, half),
    ]
    cell_logs = pooled(logs).repeat_interleave(half, -1).repeat_interleave(half, -2)
    extremes = [
        -F.max_pool2d(-logs, CELL),
        pooled(whiteness),
        pooled((linear.amin(0, keepdim=True) > 0.96).float()).sqrt(),
    ]
    return Features(
        linear=pooled(linear),
        steps=torch.stack([pooled(step.mul_(linear)) for step in curve_steps(linear)]),
        ramps=torch.stack([pooled(weights[index] * linear) for index in range(RAMPS)]),
        extremes=torch.cat(extremes),
        quarters=torch.cat(quarters),
        grain=3 * (pooled(logs, 2) - cell_logs),
        histogram=torch.cat([_histogram(linear.amax(0)), _histogram(linear.amin(0))]),
    )
