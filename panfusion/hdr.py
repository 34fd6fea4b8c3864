"""Gives an 8-bit panorama back the light that clipping took from it.

In photographed places the clipped lights carry about as much energy as everything else together, whether they are a
sun, lamps or windows. So that energy is shared out among the clipped pixels, most of it to those that lie high up
and deep inside a bright patch. A small sun becomes very bright, a wide window moderately so, and a night stays dark.
Where all of it lies in one round patch, that is the glare of a sun or a lamp, and its middle gets the most.
"""

import numpy as np
from PIL import Image

from . import sphere
from .color import LUMA, to_linear
from .errors import PanFusionError

# Chosen with benchmarks/lighting.py.
ENERGY = 1.5  # of the lights, as a multiple of the picture's own
FULL_AREA = 0.004  # steradians: less clipped area than this earns less than the full energy
KNEE = 0.7  # the luminance below which a pixel is left alone
FOCUS = 2.0  # how strongly the middle of a patch is preferred to its rim
GROUND = 0.03  # the weight of what lies below the horizon
CORE = np.radians(2)  # the radius of the source inside a patch of glare

_ROWS = 128
_LINEAR = to_linear(np.arange(256) / 255)


def _scaled(plane: np.ndarray, height: int, kernel: Image.Resampling) -> np.ndarray:
    return np.asarray(Image.fromarray(plane.astype(np.float32)).resize((2 * height, height), kernel))


def _blur(plane: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur that wraps around in longitude."""
    for axis, size in enumerate(plane.shape):
        apart = np.abs(np.arange(size) - np.arange(size)[:, None])
        kernel = np.exp(-0.5 * ((np.minimum(apart, size - apart) if axis else apart) / sigma) ** 2)
        kernel /= kernel.sum(1, keepdims=True)
        plane = plane @ kernel.T if axis else kernel @ plane
    return plane


def _focus(weights: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Move most of the weight to the middle, if it lies within some 15° of there, and the middle is itself bright."""
    areas = sphere.solid_angles(_ROWS)
    total = (weights * areas).sum()
    middle = np.tensordot(weights * areas, rays, 2) / max(total, 1e-30)
    if (compactness := float(np.linalg.norm(middle))) < 0.95:
        return weights
    core = np.exp((rays @ middle / compactness - 1) / CORE**2)
    core /= (core * areas).sum()
    brightness = (core * weights * areas).sum() / weights.max()
    share = 0.85 * min(1, (compactness - 0.95) / 0.02) * min(1, 2 * brightness)
    return (1 - share) * weights + share * total * core


def expand(image: np.ndarray) -> np.ndarray:
    """An H x 2H x 3 uint8 sRGB panorama as float32 linear radiance at the same exposure."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[1:] != (2 * len(image), 3) or not image.size:
        raise PanFusionError(f"expected an H x 2H x 3 array of uint8, not {image.dtype} of shape {image.shape}")
    height, linear = len(image), _LINEAR[image]
    luminance = linear @ LUMA
    # In a pale sky, a slightly paler cloud is no light.
    knee = min(max(KNEE, float(np.median(luminance[: height // 2 + 1])) + 0.25), 0.97)
    clipped = np.clip((luminance - knee) / (1 - knee), 0, 1) ** 4

    depth = _blur(_scaled(clipped, _ROWS, Image.Resampling.BOX), 2)
    rays = sphere.directions(_ROWS)
    above = np.clip(rays[..., 2] * 12 + 0.7, GROUND, 1)
    areas = sphere.solid_angles(height)
    weights = clipped * _scaled(_focus(depth**FOCUS * above, rays), height, Image.Resampling.BILINEAR)
    if (total := (weights * areas).sum()) == 0:
        return linear
    lit = (clipped * _scaled(above, height, Image.Resampling.BILINEAR) * areas).sum()
    energy = ENERGY * (luminance * areas).sum() * -np.expm1(-lit / FULL_AREA)
    return linear * (1 + weights * np.float32(energy / total))[..., None]
