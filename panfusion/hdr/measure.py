"""The lighting error: how far recovered light is from the true light, in stops."""

from collections.abc import Callable

import numpy as np

from ..imaging import sphere
from ..imaging.color import LUMA, to_srgb8

NORMALS = sphere.evenly(200)


def key(radiance: np.ndarray) -> float:
    """The geometric mean of the luminance over the sphere."""
    return float(np.exp(sphere.flux(np.log(np.maximum(radiance @ LUMA, 1e-6)))[0] / (4 * np.pi)))


def exposed(radiance: np.ndarray) -> np.ndarray:
    """An HDRI scaled to a key of 0.18."""
    radiance = radiance.clip(0)
    return radiance * np.float32(0.18 / key(radiance))


def irradiance(radiance: np.ndarray) -> np.ndarray:
    """On surfaces that face each of `NORMALS`. The height must be a multiple of 64."""
    step = len(radiance) // 64
    flux = (
        (radiance @ LUMA * sphere.solid_angles(len(radiance)))
        .reshape(64, step, 128, step)
        .sum((1, 3))
    )
    return flux.ravel() @ (sphere.directions(64).reshape(-1, 3) @ NORMALS.T).clip(0)


def lighting_error(truth: np.ndarray, recover: Callable[[np.ndarray], np.ndarray]) -> float:
    """The mean of |log2(recovered / true)| irradiance, once `recover` has had the truth as 8-bit
    sRGB.
    """
    return float(np.abs(np.log2(irradiance(recover(to_srgb8(truth))) / irradiance(truth))).mean())
