"""How far recovered light is from the true light, and the tone curves with which that is tried."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.resize import Kernel, resample

GREY = 0.18
NORMALS = sphere.evenly(200)
REGION = np.radians(18)  # the deviation of the blur in `local`

Way = Callable[[np.ndarray], np.ndarray]  # from radiance to linear values that end at 1


class Errors(NamedTuple):
    """Means over the irradiance on surfaces that face each of `NORMALS`."""

    stops: float  # |log2(recovered / true)| of its luminance
    degrees: float  # the angle between its recovered and its true RGB


def key(radiance: np.ndarray) -> float:
    """The geometric mean of the luminance over the sphere."""
    return float(np.exp(sphere.flux(np.log(np.maximum(radiance @ LUMA, 1e-6)))[0] / (4 * np.pi)))


def exposed(radiance: np.ndarray) -> np.ndarray:
    """An HDRI scaled to a key of mid-grey."""
    radiance = radiance.clip(0)
    return radiance * np.float32(GREY / key(radiance))


def clipped(radiance: np.ndarray) -> np.ndarray:
    """Like one raw exposure."""
    return radiance.clip(0, 1)


def soft(radiance: np.ndarray) -> np.ndarray:
    """Like a phone's JPEG: Reinhard's curve."""
    y = 1.22 * radiance
    return y / (1 + y)


def filmic(radiance: np.ndarray) -> np.ndarray:
    """Like film: Narkowicz's fit of the ACES curve."""
    y = 0.7 * radiance
    return (y * (2.51 * y + 0.03) / (y * (2.43 * y + 0.59) + 0.14)).clip(0, 1)


def local(radiance: np.ndarray) -> np.ndarray:
    """Like fused exposures, as in property photographs."""
    rows = 32
    logs = np.log((radiance @ LUMA).clip(1e-4, 8))[..., None]
    rays = sphere.directions(rows).reshape(-1, 3).astype(np.float32)
    areas = sphere.solid_angles(rows).repeat(2 * rows).astype(np.float32)
    weights = np.exp((rays @ rays.T - 1) / np.float32(REGION**2)) * areas
    means = weights @ resample(logs, 2 * rows, Kernel.BOX).ravel() / weights.sum(1)
    region = np.exp(resample(means.reshape(rows, -1, 1), radiance.shape[1]))
    return soft(radiance / (region / GREY) ** 0.4)


WAYS: dict[str, Way] = {"clipped": clipped, "soft": soft, "filmic": filmic, "local": local}


def coloured_irradiance(radiance: np.ndarray) -> np.ndarray:
    """On surfaces that face each of `NORMALS`: (200, 3). The height must be a multiple of 64."""
    step = len(radiance) // 64
    flux = radiance * sphere.solid_angles(len(radiance))[..., None]
    cells = flux.reshape(64, step, -1).sum(1).reshape(64 * 128, step, 3).sum(1)
    return (NORMALS @ sphere.directions(64).reshape(-1, 3).T).clip(0) @ cells


def irradiance(radiance: np.ndarray) -> np.ndarray:
    """The luminance of that."""
    return coloured_irradiance(radiance) @ LUMA


def errors(recovered: np.ndarray, truth: np.ndarray) -> Errors:
    got = coloured_irradiance(recovered)
    want = coloured_irradiance(truth)
    stops = np.abs(np.log2((got @ LUMA) / (want @ LUMA)))
    cosines = (got * want).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(want, axis=1)
    return Errors(float(stops.mean()), float(np.degrees(np.arccos(cosines.clip(max=1))).mean()))
