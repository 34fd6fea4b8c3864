"""Lays the network's estimate onto the clipped pixels of a panorama of any size."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn

from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.resize import Kernel, resample, shrunk
from .network import CELL_ROWS, KNEE, MEMBERS, ROWS, RangeNetwork, clipping, describe

WEIGHTS = Path(__file__).with_name("range.safetensors")
MAX_POINTS = 8
# Light that the network puts this near a point source's likeliest place is that source's.
GATHER = np.radians(14)
CORE = np.radians(0.3)  # the deviation of a point source's profile: about a sun's

_RAYS = sphere.directions(CELL_ROWS)
_AREAS = sphere.solid_angles(CELL_ROWS)[..., None]


class Point(NamedTuple):
    direction: np.ndarray
    flux: np.ndarray  # for each channel


@cache
def networks() -> nn.ModuleList:
    with torch.device("meta"):  # so that the caller's random state is left alone
        members = nn.ModuleList(RangeNetwork() for _ in range(MEMBERS))
    members.load_state_dict(
        {key: value.float() for key, value in load_file(WEIGHTS).items()}, assign=True
    )
    return members.eval()


def _planes(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels).permute(2, 0, 1)


@torch.no_grad()
def _estimate(linear: np.ndarray, members: nn.ModuleList) -> list[np.ndarray]:
    """For each cell: the clipped pixels' own light, and the broad and the point light above it."""
    small = resample(
        shrunk(linear, 4 * ROWS), 2 * ROWS, Kernel.BOX if len(linear) >= ROWS else Kernel.BICUBIC
    ).clip(0, 1)
    features = describe(_planes(small)[None])
    # Each network also sees the picture mirrored, which evens out more of their chance errors.
    answers = torch.stack(
        [torch.cat(member(torch.cat([features, features.flip(-1)])), 1) for member in members]
    )
    mean = (answers[:, 0] + answers[:, 1].flip(-1)).mean(0) / 2
    return [planes.permute(1, 2, 0).numpy().copy() for planes in (features[0, 3:6], *mean.chunk(2))]


def _points(point: np.ndarray, lit: np.ndarray, least: float) -> Iterator[Point]:
    """Each source that stands out. Their light is taken out of `point`."""
    for _ in range(MAX_POINTS):
        luminance = point @ LUMA
        angles = np.arccos(
            (_RAYS @ _RAYS[np.unravel_index(luminance.argmax(), luminance.shape)]).clip(-1, 1)
        )
        taken = point * (2 - angles[..., None] / GATHER).clip(0, 1)
        flux = (taken * _AREAS).sum((0, 1))
        if flux @ LUMA <= least:
            return
        middle = np.tensordot(luminance**2 * _AREAS[..., 0] * (angles < GATHER), _RAYS, 2)
        # A blue sky or blue snow suggests a blue sun to the network, but a source is no bluer than
        # its own pixels.
        seen = (lit * (taken @ LUMA)[..., None]).sum((0, 1)) + 1e-9
        colour = np.minimum(flux, 1.1 * seen * flux[0] / seen[0])
        yield Point(middle / np.linalg.norm(middle), colour * (flux @ LUMA) / (colour @ LUMA))
        point -= taken


def add_points(radiance: np.ndarray, points: list[Point]) -> np.ndarray:
    """Put each source, in place, on the clipped pixels nearest to it."""
    height = len(radiance)
    for direction, flux in points:
        rows = sphere.rows_near(direction, GATHER, height)
        brightest = radiance[rows].max(-1)
        # Resizing may have dimmed a small one.
        ys, xs = np.nonzero(brightest >= min(KNEE, 0.9 * brightest.max()))
        logs = (sphere.directions_at(ys + rows.start, xs, height) @ direction - 1) / max(
            CORE, 1 / height
        ) ** 2
        logs += 8 * np.log((radiance[rows][ys, xs] @ LUMA).clip(1e-6, 1))
        profile = np.exp(logs - logs.max())
        profile /= profile @ sphere.solid_angles(height)[ys + rows.start, 0]
        radiance[rows][ys, xs] += profile[:, None] * flux
    return radiance


def recover_broad(linear: np.ndarray, members: nn.ModuleList | None = None) -> list[Point]:
    """Add the broad light to (H, 2H, 3) float32 linear light in [0, 1], in place.

    Returns the point sources.

    They are kept apart so that they can be added at the final size, and stay small.
    """
    lit, broad, point = _estimate(linear, members or networks())
    points = list(
        _points(
            point,
            lit,
            least=0.04 * float((sphere.flux(linear) + sphere.flux(broad + point)) @ LUMA),
        )
    )
    gain = resample(broad + point, 2 * ROWS) / (resample(lit, 2 * ROWS) + 1e-5)
    for rows in sphere.bands(len(linear)):
        if linear[rows].max() > KNEE:
            clipped = clipping(_planes(linear[rows]))[0, ..., None].numpy()
            linear[rows] *= 1 + clipped * resample(gain, linear.shape[1], rows=rows)
    return points


def recover(linear: np.ndarray, members: nn.ModuleList | None = None) -> np.ndarray:
    """The same with the point sources too."""
    return add_points(linear, recover_broad(linear, members))
