"""Resizes and blurs HDR panoramas without a seam, without ringing around lights, and without
changing their energy.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from . import sphere

Kernel = Image.Resampling


def _resample(
    channel: np.ndarray, width: int, kernel: Kernel, rows: slice | None = None
) -> np.ndarray:
    height, old = channel.shape
    rows = rows or slice(0, width // 2)
    scale = 2 * height / width
    margin = 3 * -(-old // width)
    first = max(0, int(rows.start * scale) - margin)
    last = min(height, int(rows.stop * scale) + margin + 1)
    wrapped = Image.fromarray(np.pad(channel[first:last], ((0, 0), (margin, margin)), "wrap"))
    box = (margin, rows.start * scale - first, margin + old, min(rows.stop * scale, height) - first)
    return np.asarray(wrapped.resize((width, rows.stop - rows.start), kernel, box=box))


def resample(
    pixels: np.ndarray, width: int, kernel: Kernel = Kernel.BILINEAR, rows: slice | None = None
) -> np.ndarray:
    """A (h, w, C) float32 map of the sphere as a 2:1 one of this width, or some rows of that."""
    return np.stack(
        [_resample(channel, width, kernel, rows) for channel in np.moveaxis(pixels, -1, 0)], -1
    )


def resize_flat(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """An (h, w, C) float32 picture that does not wrap, at this width and height."""
    planes = [
        Image.fromarray(plane).resize(size, Kernel.BILINEAR)
        for plane in np.moveaxis(picture, -1, 0)
    ]
    return np.stack([np.asarray(plane) for plane in planes], -1)


def from_rows(rows: np.ndarray, colours: np.ndarray, height: int) -> np.ndarray:
    """A float32 panorama with one colour at each height: `colours` in these `rows`, and a blend
    between them.
    """
    by_height = np.stack([np.interp(np.arange(height), rows, channel) for channel in colours.T], -1)
    return np.repeat(by_height[:, None].astype(np.float32), 2 * height, 1)


def shrunk(pixels: np.ndarray, width: int) -> np.ndarray:
    """A large (H, 2H, C) map, halved quickly for as long as that is exact and leaves it this wide."""
    while pixels.shape[1] >= 2 * width and len(pixels) % 2 == 0:
        rows = pixels[::2] + pixels[1::2]
        pixels = (rows[:, ::2] + rows[:, 1::2]) / 4
    return pixels


def blur(pixels: np.ndarray, detail: int) -> np.ndarray:
    """What is left of an (H, 2H, C) map at `detail` pixels around."""
    return resample(resample(pixels, detail), pixels.shape[1])


def spread(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Carry the values of an (H, 2H, C) map smoothly into the places where their weights are 0."""
    result = np.broadcast_to((values * weights).sum((0, 1)) / (weights.sum() + 1e-9), values.shape)
    for detail in (4, 8, 16, 32, 64, 128):
        near = blur(weights, detail)
        result = (blur(values * weights, detail) + 0.02 * result) / (near + 0.02)
    return result.astype(np.float32)


def resize(radiance: np.ndarray, width: int) -> np.ndarray:
    """(h, w, 3) float32 linear light as a 2:1 panorama of this width."""
    if radiance.shape[:2] == (width // 2, width):
        return radiance
    result = np.empty((width // 2, width, 3), np.float32)
    # A sharp kernel would dig a black ring around a sun, so what is far above the usual level gets
    # a soft one.
    sample = radiance[:: max(1, len(radiance) // 64), :: max(1, len(radiance) // 64)]
    white = np.float32(min(2 * np.percentile(sample, 90), max(1, 8 * np.median(sample))))
    for index, channel in enumerate(np.moveaxis(radiance, -1, 0)):
        low = np.minimum(channel, white)
        high = channel - low

        def fill(
            rows: slice, low: np.ndarray = low, high: np.ndarray = high, index: int = index
        ) -> None:
            sharp = _resample(low, width, Kernel.BICUBIC, rows)
            soft = _resample(high, width, Kernel.BILINEAR, rows)
            np.add(np.maximum(sharp, 0), soft, out=result[rows, :, index])

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(fill, sphere.bands(width // 2)))
    return keep_energy(result, radiance)


def keep_energy(result: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Scale each channel of `result`, in place, to its energy in `source`."""
    want, got = (sphere.flux(one) * 2 * len(one) / one.shape[1] for one in (source, result))
    if not np.allclose(got, want, rtol=1e-3, atol=0):
        result *= (want / np.maximum(got, 1e-30)).astype(np.float32)
    return result
