"""Examples for the range network: a few real HDRIs, varied without breaking the link between light
and surfaces.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..hdr.measure import exposed
from ..hdr.network import CELL, ROWS, clipping, describe, luminance
from ..imaging import sphere
from ..imaging.color import LUMA, from_srgb8, to_srgb8
from ..imaging.warp import look

POINT = 150  # radiance above this, some 800 times the geometric mean, counts as a point source

_RAYS = sphere.directions(ROWS).astype(np.float32)
_UPWARD = _RAYS[..., 2].clip(0) * sphere.solid_angles(ROWS)


def _turned(radiance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.roll(radiance[:, :: rng.choice([-1, 1])], rng.integers(2 * ROWS), 1)


def _with_ground(radiance: np.ndarray, donor: np.ndarray) -> np.ndarray:
    """Another place's ground, as bright as this place's light would make it."""
    light, donor_light = (np.tensordot(_UPWARD, one, 2) for one in (radiance, donor))
    share = (-6 * _RAYS[..., 2:] - 0.5).clip(0, 1)
    return radiance * (1 - share) + donor * share * (light / donor_light).astype(np.float32)


def _distorted(radiance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Tilted, seen from a little to one side, and in other colours and another contrast."""
    rays = (
        (_RAYS + rng.normal(0, 0.2, 3).clip(-0.45, 0.45))
        @ sphere.axes(0, rng.normal(0, 8))
        * (1, -1, -1)
    )
    radiance = look(_turned(radiance, rng), rays.astype(np.float32))
    mixing = np.eye(3) + (np.eye(3) - LUMA[:, None]) @ rng.normal(0, 0.2, (3, 3)) * rng.random()
    radiance = (radiance @ (mixing * rng.lognormal(0, 0.15, 3)).astype(np.float32)).clip(0)
    grey = (exposed(radiance) @ LUMA)[..., None]
    return exposed(
        radiance * (grey.clip(1e-3, 8) / 0.18) ** np.float32(rng.lognormal(0.02, 0.14) - 1)
    )


def vary(hdris: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A new place, made from one or two known ones."""
    first, second = rng.integers(len(hdris), size=2)
    radiance = _distorted(hdris[first], rng)
    kind = rng.random()
    if kind < 0.25:
        radiance = _with_ground(radiance, _turned(hdris[second], rng))
    elif kind < 0.55:  # a part of each
        share = (5 * _RAYS[..., :1] + np.float32(rng.uniform(-2, 3))).clip(0, 1)
        radiance = radiance * share + _distorted(hdris[second], rng) * (1 - share) * np.float32(
            rng.lognormal(0, 0.5)
        )
    return exposed(radiance)


def photograph(radiance: np.ndarray, rng: np.random.Generator) -> Tensor:
    """One exposure: the network's features, then the true broad light (3) and point light (3) of
    each cell.
    """
    stops = rng.normal(0, 0.1) if rng.random() < 0.6 else rng.uniform(-2.5, 1.5)
    radiance = radiance * np.float32(2**stops)
    shown = radiance
    if rng.random() < 0.2:  # cameras and diffusion models ease into white
        knee = np.float32(rng.uniform(0.5, 0.9))
        shown = np.minimum(shown, knee) + (1 - knee) * np.tanh(
            (shown - knee).clip(0) / (1 - knee)
        ) * rng.uniform(0.85, 1)
    truth, picture = (
        torch.from_numpy(np.ascontiguousarray(one, np.float32)).permute(2, 0, 1)[None]
        for one in (radiance, from_srgb8(to_srgb8(shown)))
    )
    if rng.random() < 0.2:  # a small or soft picture
        small = F.interpolate(
            picture, scale_factor=rng.choice([0.5, 0.375]), mode="bilinear", antialias=True
        )
        picture = F.interpolate(small, picture.shape[-2:], mode="bicubic").clamp(0, 1)
    excess = (truth - picture).clamp(min=0)
    point = excess * (1 - POINT * 2**stops / luminance(excess).clamp(min=1e-6)).clamp(min=0)
    truths = F.avg_pool2d(torch.cat([(excess - point) * (clipping(picture) > 0), point], 1), CELL)
    return torch.cat([describe(picture), truths], 1)[0]
