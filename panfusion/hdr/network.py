"""Estimates, from an 8-bit panorama, its tone curve, the light that it lacks, and what it shows."""

from enum import IntEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..imaging import sphere
from .features import BINS, CELL_ROWS, DARKEST, DETAILS, FINE_ROWS, STEPS, Features, pooled
from .hints import NO_HINTS
from .levels import BROAD_RAMPS, KNOTS, RAMPS, luminance, stretched

MEMBERS = 4  # networks, whose answers are averaged
GLOWS = (5.0, 12.0, 28.0)  # degrees: the blurs with which the network sees a glare's middle
REGION = 18.0  # degrees: the blur over which fused exposures are evened out
STATISTICS = 13
STEEPEST = 1.2  # times the gain that undoes a soft shoulder
WIDTHS = (32, 48, 64)  # of the U-Net's levels

AREAS = torch.from_numpy(sphere.solid_angles(CELL_ROWS)).float()


class Thing(IntEnum):
    """What a part of a picture can show."""

    SURFACE = 0  # whatever only reflects light
    SKY = 1
    WINDOW = 2
    LAMP = 3


class Estimate(NamedTuple):
    """The maps are (n, ..., CELL_ROWS, 2 * CELL_ROWS), or twice as fine where it says so."""

    curve: Tensor  # (n, STEPS): what each step of the inverse tone curve adds to the gain
    fusing: Tensor  # (n,): how much exposures were fused, from 0 to 1
    regional: Tensor  # 1 channel: the gain that undoes that
    highlights: Tensor  # RAMPS x 3: the radiance that the pixels on each ramp lack
    sun_flux: Tensor  # (n, 3)
    sun_places: Tensor  # 1 channel, fine: the log of the probability that the sun is there
    things: Tensor  # a channel for each Thing, fine: logits
    indoors: Tensor  # (n,): a logit

    def toned(self, features: Features) -> Tensor:
        """Each cell's radiance without the highlights."""
        return _through_curve(features, self.curve) * self.regional


def flux(radiance: Tensor) -> Tensor:
    return (radiance * AREAS.to(radiance)).sum((-2, -1), keepdim=True)


def _through_curve(features: Features, curve: Tensor) -> Tensor:
    return features.linear + (features.steps * curve[..., None, None, None]).sum(1)


def _normalised(weights: Tensor, rows: int) -> Tensor:
    weights = weights * torch.from_numpy(sphere.solid_angles(rows).repeat(2 * rows)).float()
    return weights / weights.sum(-1, keepdim=True)


def _cosines(rows: int) -> Tensor:
    rays = sphere.directions(rows).reshape(-1, 3)
    return torch.from_numpy(rays @ rays.T).float()


@cache
def _blurring(rows: int, degrees: float) -> Tensor:
    spread = torch.tensor(degrees).deg2rad()
    return _normalised(((_cosines(rows) - 1) / spread**2).clamp(min=-30).exp(), rows)


def blurred(maps: Tensor, degrees: float) -> Tensor:
    """Small (..., h, 2h) maps, blurred on the sphere by a Gaussian of this deviation."""
    weights = _blurring(maps.shape[-2], degrees).to(maps)
    return F.linear(maps.flatten(-2), weights).view(maps.shape)


@cache
def _gathering(rows: int) -> Tensor:
    """Matrices that average a map over the hemisphere around each cell, over the opposite one, and
    over the sphere.
    """
    cosines = _cosines(rows)
    weights = [cosines.clamp(min=0) ** 2, (-cosines).clamp(min=0), torch.ones_like(cosines)]
    return _normalised(torch.stack(weights), rows)


def _gather(x: Tensor) -> Tensor:
    """Each cell's own channels, and then the three averages of them."""
    cells = x.flatten(2).mT
    averages = [weights @ cells for weights in _gathering(x.shape[-2]).to(x)]
    return torch.cat([cells, *averages], 2).mT.unflatten(2, x.shape[-2:])


def _doubled(maps: Tensor) -> Tensor:
    """Bilinearly, and without a seam."""
    wrapped = torch.cat([maps[..., -1:], maps, maps[..., :1]], -1)
    return F.interpolate(wrapped, scale_factor=2, mode="bilinear")[..., 2:-2]


def _tint(logits: Tensor) -> Tensor:
    """Red and blue logits, on the third axis from the end, as a colour of luminance 1."""
    red, blue = (0.3 * logits).clamp(-2, 2).exp().split(1, -3)
    colour = torch.cat([red, torch.ones_like(red), blue], -3)
    return colour / luminance(colour)


def _heights(rows: int) -> Tensor:
    return torch.from_numpy(sphere.directions(rows)[..., 2]).float()


def _inputs(features: Features) -> Tensor:
    ramps = luminance(features.ramps).flatten(1, 2)
    logs = (luminance(features.linear) + DARKEST).log() / 2 + 1
    glaring = pooled(torch.cat([logs, 2 * ramps], 1), 2)
    glows = torch.cat([blurred(glaring, degrees) for degrees in GLOWS], 1)
    planes = [
        features.details(),
        2 * luminance(features.steps).flatten(1, 2).sqrt(),
        2 * features.ramps.flatten(1, 2).sqrt(),
        (300 * ramps[:, BROAD_RAMPS:]).log1p() / 2,
        _heights(CELL_ROWS).to(logs).expand_as(logs),
        _doubled(glows.to(logs)),
    ]
    return torch.cat(planes, 1)


def _statistics(features: Features) -> Tensor:
    """The exposure, and the contrast at each scale, which betrays fused exposures: (n, STATISTICS)."""

    def mean(maps: Tensor) -> Tensor:
        return flux(maps.float()) / (4 * torch.pi)

    logs = (luminance(features.linear) + DARKEST).log()
    key = mean(logs)
    coarse = _doubled(blurred(pooled(logs - key, 2), GLOWS[1])).float()
    broad = _doubled(blurred(pooled(logs - key, 2), GLOWS[2])).float()
    fine = logs - key - coarse
    heights = _heights(CELL_ROWS).to(logs)
    statistics = [
        2 * (key + 2),
        *(4 * mean(scale.square()).sqrt() - 1.5 for scale in (fine, coarse - broad, broad)),
        (mean(coarse.square()) + 1e-3).log() - (mean(fine.square()) + 1e-3).log(),
        4 * mean((logs - key) * heights),
        4 * mean((logs - key) * (heights.abs() - 0.5)),
        mean(luminance(features.linear) + DARKEST).log() - key,
        (mean(luminance(features.ramps).flatten(1, 2)) + 1e-5).log() / 2 + 2.5,
        10 * mean(features.grain.abs().mean((2, 3), keepdim=True).expand_as(logs)) - 2,
    ]
    return 3 * (torch.cat(statistics, 1).flatten(1) / 3).tanh()


class _Conv(nn.Conv2d):
    """Wraps around in longitude."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, 3, stride, padding=(1, 0), bias=False)
        self.norm = nn.BatchNorm2d(outputs)  # without it the deeper levels die out in training

    def forward(self, x: Tensor) -> Tensor:
        # Joined with the channels last, as they lie in memory, the gradient is far quicker.
        x = x.permute(0, 2, 3, 1)
        wrapped = torch.cat([x[:, :, -1:], x, x[:, :, :1]], 2)
        return F.silu(self.norm(super().forward(wrapped.permute(0, 3, 1, 2))))


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """The norm keeps its answer within bounds for a picture unlike any that it has seen."""
    layers = [nn.Conv2d(inputs, hidden, 1), nn.GroupNorm(1, hidden), nn.SiLU(), nn.Dropout2d(0.08)]
    return nn.Sequential(*layers, nn.Conv2d(hidden, outputs, 1))


class RangeNetwork(nn.Module):
    """A small U-Net.

    At its coarsest level each cell also sees the whole sphere, since surfaces betray their light.
    """

    def __init__(self) -> None:
        super().__init__()
        first = WIDTHS[0]
        deep = WIDTHS[-1]
        steps = list(pairwise(WIDTHS))
        planes = DETAILS + STEPS + 3 * RAMPS + (RAMPS - BROAD_RAMPS) + 1 + len(GLOWS) * (1 + RAMPS)
        self.summary = _mlp(2 * BINS + STATISTICS + len(NO_HINTS.flags()), 96, first + deep)
        self.stem = nn.Conv2d(planes, first, 1)
        self.first = _Conv(first, first)
        self.down = nn.ModuleList(_Conv(a, b, 2) for a, b in steps)
        self.level = nn.ModuleList(_Conv(b, b) for _, b in steps)
        self.local = nn.ModuleList(_Conv(deep, deep) for _ in range(2))
        self.context = nn.ModuleList(_mlp(4 * deep, deep, deep) for _ in range(2))
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in reversed(steps))
        self.up = nn.ModuleList(_Conv(a, a) for a, _ in reversed(steps))
        self.cell_outputs = [RAMPS, 2, 4, 1, 4 * len(Thing)]
        self.whole_outputs = [STEPS, 1, RAMPS, 1, 2, 1]
        self.cell_head = nn.Conv2d(first, sum(self.cell_outputs), 1)
        self.whole_head = _mlp(3 * deep, 96, sum(self.whole_outputs))

    def _heads(self, features: Features, hints: Tensor) -> tuple[Tensor, Tensor]:
        """The raw outputs for each cell, and those for the whole picture."""
        known = torch.cat([features.histogram, _statistics(features), hints], 1)[..., None, None]
        early, late = self.summary(known).split([WIDTHS[0], WIDTHS[-1]], 1)
        planes = _inputs(features).to(early.dtype, memory_format=torch.channels_last)
        x = F.silu(self.stem(planes) + early)
        x = x + self.first(x)
        skips = []
        for down, level in zip(self.down, self.level, strict=True):
            skips.append(x)
            x = down(x)
            x = x + level(x)
        x = x + late
        for local, context in zip(self.local, self.context, strict=True):
            x = x + context(_gather(x))
            x = x + local(x)
        mean = _gather(x)[:, -x.shape[1] :, :1, :1]
        whole = self.whole_head(torch.cat([mean, x.amax((2, 3), keepdim=True) / 4, late], 1))
        for narrow, up in zip(self.narrow, self.up, strict=True):
            x = F.interpolate(narrow(x), scale_factor=2) + skips.pop()
            x = x + up(x)
        return self.cell_head(x).float().contiguous(), whole.float()

    def forward(self, features: Features, hints: Tensor) -> Estimate:
        """`hints` holds the `Hints.flags` of each picture."""
        cells, whole = self._heads(features, hints)
        gains, tints, sun_logits, sun_gains, things = cells.split(self.cell_outputs, 1)
        bends, fusing, amounts, sun_amount, sun_tint, indoors = whole.split(self.whole_outputs, 1)
        with torch.autocast(cells.device.type, enabled=False):
            soft_shoulder = stretched(KNOTS).diff().to(whole)
            curve = STEEPEST * soft_shoulder * (2 * bends.flatten(1) - 1).sigmoid()
            fusing = (2 * fusing - 1).sigmoid()
            toned = _through_curve(features, curve)
            visible = flux(luminance(features.linear))
            highlights = _highlights(features.ramps, gains + amounts, visible)
            sun_places = _above_horizon(F.pixel_shuffle(3 * sun_logits, 2))
            chances = 4 * pooled(sun_places.detach().exp(), 2)
            sun_amount = sun_amount + (chances * sun_gains).sum((2, 3), keepdim=True)
            sun_flux = visible * (2 * sun_amount - 1).clamp(max=5).exp() * _tint(sun_tint)
            return Estimate(
                curve=curve,
                fusing=fusing.flatten(),
                regional=_regional(features.linear, toned, fusing),
                highlights=highlights * _tint(tints)[:, None],
                sun_flux=sun_flux.flatten(1),
                sun_places=sun_places,
                things=F.pixel_shuffle(2 * things, 2),
                indoors=2 * indoors.flatten(),
            )


def _regional(linear: Tensor, toned: Tensor, fusing: Tensor) -> Tensor:
    """Gives bright and dark regions back their difference. The mid-tones' mean gain is 1."""
    logs = luminance(toned).clamp(DARKEST, 8).log()
    field = _doubled(blurred(pooled(logs, 2), REGION))
    middling = (-2 * ((luminance(linear) + DARKEST) / KNOTS[0]).log().square()).exp() + 1e-3
    field = field - flux(field * middling) / flux(middling)
    return (fusing * field).exp()


def _highlights(ramps: Tensor, logits: Tensor, visible: Tensor) -> Tensor:
    """The fewer white pixels there are, the more each must give: they have lit all the rest."""
    white = flux(luminance(ramps[:, BROAD_RAMPS:]))[:, :, 0]
    scarcity = (visible / (white + 1e-4 * visible + 1e-9)).sqrt()
    gains = (2 * logits - 1).clamp(max=7).exp()
    gains = torch.cat([gains[:, :BROAD_RAMPS], gains[:, BROAD_RAMPS:] * scarcity], 1)
    return gains[:, :, None] * ramps


def _above_horizon(logits: Tensor) -> Tensor:
    heights = _heights(FINE_ROWS).to(logits)
    return logits.masked_fill(heights < 0, -1e4).flatten(1).log_softmax(1).view_as(logits)
