"""Estimates, from an 8-bit panorama, the light that clipping took from it."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..imaging import sphere
from ..imaging.color import LUMA

ROWS = 256  # of the picture that it reads
CELL = 4  # pixels to the side of a cell, for which it gives one answer
CELL_ROWS = ROWS // CELL
FEATURES = 12
MEMBERS = 4  # networks, whose answers are averaged
KNEE = 0.75  # linear: a pixel whose channels are all under this is well exposed


def clipping(linear: Tensor) -> Tensor:
    """How surely each pixel of (..., 3, H, W) linear light is clipped, from 0 to 1."""
    return ((linear.amax(-3, keepdim=True) - KNEE) / (1 - KNEE)).clamp(0, 1).square()


def luminance(linear: Tensor) -> Tensor:
    return (linear * torch.from_numpy(LUMA).to(linear)[:, None, None]).sum(-3, keepdim=True)


def describe(linear: Tensor) -> Tensor:
    """(n, 3, ROWS, 2 * ROWS) linear light in [0, 1] as (n, FEATURES, CELL_ROWS, 2 * CELL_ROWS) for
    the network.
    """
    logs = (luminance(linear) + 0.004).log()
    clipped = clipping(linear)
    planes = [
        linear,
        clipped * linear,
        clipped,
        (linear.amin(1, keepdim=True) > 0.96).float(),
        logs,
        logs.square(),
    ]
    means = F.avg_pool2d(torch.cat(planes, 1), CELL)
    contrast = (means[:, 9:] - means[:, 8:9].square()).clamp(min=0).sqrt()
    darkest = -F.max_pool2d(-logs, CELL)
    brightest = F.max_pool2d(logs, CELL)
    return torch.cat(
        [means[:, :8], means[:, 8:9] / 2 + 1, contrast, darkest / 2 + 1, brightest / 2 + 1], 1
    )


@cache
def _gathering(rows: int) -> Tensor:
    """Matrices that average a map over the hemisphere around each cell, over the opposite one, and
    over the sphere.
    """
    rays = sphere.directions(rows).reshape(-1, 3)
    cosines = torch.from_numpy(rays @ rays.T).float()
    weights = torch.stack(
        [cosines.clamp(min=0) ** 2, (-cosines).clamp(min=0), torch.ones_like(cosines)]
    )
    weights = weights * torch.from_numpy(sphere.solid_angles(rows).repeat(2 * rows)).float()
    return weights / weights.sum(-1, keepdim=True)


def _gather(x: Tensor) -> Tensor:
    gathered = torch.einsum("kqp,ncp->nkcq", _gathering(x.shape[-2]).to(x), x.flatten(2))
    return gathered.flatten(1, 2).unflatten(2, x.shape[-2:])


@cache
def _blurs() -> Tensor:
    """Matrices that blur a map of half the cells' resolution by 4°, 10° and 25°."""
    rays = sphere.directions(CELL_ROWS // 2).reshape(-1, 3)
    spreads = torch.tensor([4.0, 10, 25]).deg2rad()[:, None, None]
    weights = ((torch.from_numpy(rays @ rays.T).float() - 1) / spreads**2).clamp(min=-30).exp()
    weights *= torch.from_numpy(sphere.solid_angles(CELL_ROWS // 2).repeat(CELL_ROWS)).float()
    return (weights / weights.sum(-1, keepdim=True)).flatten(0, 1)


def _surroundings(features: Tensor) -> Tensor:
    """How clipped, how white and how bright it is around each cell: the middle of a glare is where
    its source is.
    """
    small = F.avg_pool2d(features[:, 6:9], 2)
    blurred = F.linear(small.flatten(2), _blurs().to(small)).view(len(small), -1, *small.shape[-2:])
    return 2 * blurred.repeat_interleave(2, -1).repeat_interleave(2, -2)


class _Conv(nn.Conv2d):
    """Wraps around in longitude."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, 3, stride, padding=(1, 0))

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(super().forward(torch.cat([x[..., -1:], x, x[..., :1]], -1)))


class Excess(NamedTuple):
    """The radiance above white in each cell: (n, 3, CELL_ROWS, 2 * CELL_ROWS)."""

    broad: Tensor  # of skies, windows and lit surfaces
    point: Tensor  # of suns and bare lamps


class RangeNetwork(nn.Module):
    """A small U-Net.

    At its coarsest level each cell also sees the whole sphere, since surfaces betray their light.
    """

    def __init__(self, widths: tuple[int, ...] = (16, 32, 48, 64)) -> None:
        super().__init__()
        self.stem = nn.Conv2d(FEATURES + 11, widths[0], 1)
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(_Conv(a, b, 2), _Conv(b, b)) for a, b in steps)
        deep = widths[-1]
        self.context = nn.ModuleList(
            nn.Sequential(
                nn.Dropout2d(0.15),
                nn.Conv2d(4 * deep, deep, 1),
                nn.SiLU(),
                nn.Conv2d(deep, deep, 1),
            )
            for _ in range(2)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in reversed(steps))
        self.up = nn.ModuleList(_Conv(a, a) for a, _ in reversed(steps))
        self.head = nn.Conv2d(widths[0], 6, 1)
        self.overall = nn.Conv2d(deep, 2, 1)

    def forward(self, features: Tensor) -> Excess:
        linear, lit, clipped, white = features[:, :8].float().split([3, 3, 1, 1], 1)
        elevation = (
            torch.from_numpy(sphere.directions(CELL_ROWS)[..., 2]).to(linear).expand_as(clipped)
        )
        logs = (linear + 0.004).log() / 2 + 1
        inputs = [
            logs,
            2 * features[:, 3:8],
            features[:, 8:],
            clipped.sqrt(),
            elevation,
            _surroundings(features),
        ]
        x = F.silu(self.stem(torch.cat(inputs, 1).contiguous(memory_format=torch.channels_last)))

        skips = []
        for layer in self.down:
            skips.append(x)
            x = layer(x)
        for layer in self.context:
            x = x + layer(torch.cat([x, _gather(x)], 1))
        overall = self.overall(_gather(x)[:, -x.shape[1] :, :1, :1]).float()
        for narrow, layer in zip(self.narrow, self.up, strict=True):
            x = layer(F.interpolate(narrow(x), scale_factor=2) + skips.pop())
        x = self.head(x).float()

        def tint(channels: Tensor) -> Tensor:
            return (0.3 * F.pad(channels, (0, 0, 0, 0, 1, 0))[:, [1, 0, 2]]).clamp(-3, 3).exp()

        gain = (2 * (x[:, :1] + overall[:, :1])).clamp(max=7).exp() * tint(x[:, 1:3])
        # The point sources have one total, which is shared out among the clipped cells and grows
        # with the picture's.
        areas = torch.from_numpy(sphere.solid_angles(CELL_ROWS)).to(linear)
        shares = (
            (6 * x[:, 3:4] + (clipped * (white + 0.02) + 1e-12).log())
            .flatten(1)
            .softmax(1)
            .view_as(clipped)
        )
        own = (luminance(linear) * areas).sum((1, 2, 3), keepdim=True)
        total = (
            own
            * (2 * overall[:, 1:] - 1).clamp(max=5).exp()
            * (8 * clipped.amax((1, 2, 3), keepdim=True)).tanh()
        )
        colour = tint(x[:, 4:])
        return Excess(gain * lit, total * shares / areas * colour / luminance(colour))
