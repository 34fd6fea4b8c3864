"""Enlarges an HDRI with a network that knows only 8-bit pictures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..errors import PanFusionError
from ..hdr.levels import KNEE
from ..hdr.measure import key
from ..imaging import sphere
from ..imaging.color import to_linear, to_srgb
from ..imaging.resize import Kernel, keep_energy, resample
from ..imaging.tiles import tiled
from ..runtime.monitor import Monitor, Stage

TILE = 256  # pixels of the input
OVERLAP = 24  # pixels of the input
DARK = 1e-3

Sharpen = Callable[[np.ndarray], np.ndarray]  # an (H, 2H, 3) sRGB picture in [0, 1] to a larger one


def exposure(radiance: np.ndarray) -> np.float32:
    """1, unless an HDRI is exposed so oddly that it would show a network next to nothing."""
    level = key(resample(radiance, 128, Kernel.BOX))
    return np.float32(1 if 0.002 < level < 0.8 else 0.18 / level)


def load_upscaler(path: Path, device: torch.device) -> Callable[[Tensor], Tensor]:
    import spandrel

    try:
        network = spandrel.ModelLoader(device).load_from_file(path).eval()
    except Exception as error:  # safetensors and spandrel each have a family of errors
        raise PanFusionError(f"cannot load the upscaler {path}: {error}") from error
    return lambda tile: network(tile.to(device)).cpu()


@torch.no_grad()
def upscale(
    network: Callable[[Tensor], Tensor], picture: np.ndarray, monitor: Monitor
) -> np.ndarray:
    """Run a network over an sRGB panorama, in tiles that wrap."""
    planes = torch.from_numpy(picture).permute(2, 0, 1)[None]
    larger = tiled(
        network, planes, TILE, OVERLAP, on_tile=partial(monitor.progress, Stage.UPSCALING)
    )
    return larger[0].permute(1, 2, 0).numpy()


def enlarge(radiance: np.ndarray, sharpen: Sharpen) -> np.ndarray:
    """The HDRI with the detail that `sharpen` finds in it.

    Each part of it keeps its colour and its light.
    """
    scale = exposure(radiance)
    old = radiance.shape[1]
    low = np.minimum(radiance * scale, 1)
    high = radiance * scale - low
    sharp = sharpen(to_srgb(low).astype(np.float32))
    if not np.isfinite(sharp.sum()):
        raise PanFusionError("the upscaler gave NaN; use the plain one")
    result = np.empty(sharp.shape, np.float32)
    bands = sphere.bands(len(sharp))
    for rows in bands:
        result[rows] = to_linear(sharp[rows].clip(0, 1))
    width = result.shape[1]
    coarse = max(16, old // 8 * 2)
    gain = (resample(low, coarse) + DARK) / (resample(result, coarse) + DARK)
    # The light above white goes to the pixels that are now brightest, so that a window's edge is
    # sharp too.
    bright = (result.max(-1, keepdims=True) / KNEE).clip(0.3, 1) ** 4
    high /= resample(bright, old)
    for rows in bands:
        result[rows] = ((result[rows] + DARK) * resample(gain, width, rows=rows) - DARK).clip(
            0
        ) / scale
        result[rows] += resample(high, width, rows=rows) * bright[rows] / scale
    return keep_energy(result, radiance)
