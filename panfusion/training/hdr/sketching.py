"""Tools for sketches: quick renders of rooms and landscapes in true HDR.

Real HDRIs are too few to learn from alone: a network would memorise them. Sketches are crude, but
there is no end of them, and their surfaces and glare are as bright as their lights make them. They
borrow fine detail from real ones.
"""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F

from ...hdr.features import ROWS
from ...imaging import sphere
from ...imaging.color import LUMA
from .scene import AREAS, RAYS, Rng, between

NOISES = 12  # of each kind


def scaled(pixels: np.ndarray, rows: int) -> np.ndarray:
    source = torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)[None]
    mode = "area" if rows < len(pixels) else "bilinear"
    return F.interpolate(source, (rows, 2 * rows), mode=mode)[0].permute(1, 2, 0).numpy()


@cache
def _noise(rows: int, roughness: float, variant: int) -> np.ndarray:
    rng = np.random.default_rng([rows, round(10 * roughness), variant])
    total = rng.standard_normal((rows, 2 * rows, 1), np.float32)
    for octave in range(1, int(np.log2(ROWS // rows)) + 1):
        total = scaled(total, 2 * len(total))
        total = total + roughness**octave * rng.standard_normal(total.shape, np.float32)
    return total


def noise(rng: Rng, rows: int, roughness: float = 0.6) -> np.ndarray:
    """Fractal noise of about unit deviation, whose coarsest octave has this many rows.

    It is slow to make, so two of a few that are kept are shifted and mixed.
    """

    def kept() -> np.ndarray:
        chosen = _noise(rows, round(roughness, 1), int(rng.integers(NOISES)))
        return np.roll(chosen[:: rng.choice([-1, 1])], rng.integers(2 * ROWS), 1)

    angle = rng.uniform(0, 2 * np.pi)
    return kept() * np.float32(np.cos(angle)) + kept() * np.float32(np.sin(angle))


def colour(rng: Rng, spread: float, warmth: float = 0) -> np.ndarray:
    """Of luminance 1."""
    rgb = np.exp(rng.normal(0, spread, 3) * (1, 0.4, 1) + np.array([0.5, 0, -0.8]) * warmth)
    return (rgb / (rgb @ LUMA)).astype(np.float32)


def direction(rng: Rng, lowest: float, highest: float) -> np.ndarray:
    """Between two elevations in degrees."""
    return sphere.axes(rng.uniform(0, 360), rng.uniform(lowest, highest))[0].astype(np.float32)


def angles_from(middle: np.ndarray) -> np.ndarray:
    return np.arccos((RAYS @ middle).clip(-1, 1))[..., None]


def disc(middle: np.ndarray, degrees: float) -> np.ndarray:
    """A round source of this radius, whose flux is 1."""
    inside = RAYS @ middle > np.cos(np.radians(max(degrees, 0.55)))
    mask = inside[..., None].astype(np.float32)
    return mask / (mask * AREAS).sum()


def detail(radiance: np.ndarray) -> np.ndarray:
    """The fine texture of a real HDRI, in log units."""
    logs = np.log(radiance.clip(0.01, 0.7))
    return logs - scaled(scaled(logs, 8), ROWS)


def texture(rng: Rng, details: list[np.ndarray]) -> np.ndarray:
    chosen = np.roll(details[rng.integers(len(details))], rng.integers(2 * ROWS), 1)
    if rng.random() < 0.15:  # small models paint no texture
        return np.zeros_like(chosen)
    return chosen


def through_lens(radiance: np.ndarray, rng: Rng) -> np.ndarray:
    """A lens scatters a little of the light, and softens edges."""
    planes = torch.from_numpy(radiance.astype(np.float32)).permute(2, 0, 1)
    side = 2 * ROWS
    offsets = torch.fft.fftfreq(side) * side
    squares = offsets**2 + offsets[:, None] ** 2
    halo = (1 + squares) ** -rng.uniform(1.2, 1.7)
    core = (-squares / (2 * rng.uniform(0.15, 0.42) ** 2)).clamp(min=-60).exp()
    kernel = core / core.sum() + halo / halo.sum() * between(rng, 0.001, 0.08)
    spectrum = torch.fft.rfft2(planes, (side, side)) * torch.fft.rfft2(kernel)
    seen = torch.fft.irfft2(spectrum)[:, :ROWS].clamp(min=1e-6)
    return seen.permute(1, 2, 0).contiguous().numpy()
