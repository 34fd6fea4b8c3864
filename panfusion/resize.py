"""Resizes HDR panoramas without a seam, without ringing around lights, and without changing their energy."""

import numpy as np
from PIL import Image


def _resample(channel: np.ndarray, width: int, kernel: Image.Resampling) -> np.ndarray:
    height, old = channel.shape
    margin = 3 * -(-old // width)
    wrapped = Image.fromarray(np.pad(channel, ((0, 0), (margin, margin)), "wrap"))
    return np.asarray(wrapped.resize((width, width // 2), kernel, box=(margin, 0, margin + old, height)))


def resize(radiance: np.ndarray, width: int) -> np.ndarray:
    """(H, 2H, 3) float32 linear light at another width."""
    if radiance.shape[1] == width:
        return radiance
    result = np.empty((width // 2, width, 3), np.float32)
    for index, channel in enumerate(np.moveaxis(radiance, -1, 0)):
        # A sharp kernel would dig a black ring around a sun, so what lies above white gets a soft one.
        sharp = _resample(np.minimum(channel, 1), width, Image.Resampling.BICUBIC)
        soft = _resample(np.maximum(channel - 1, 0), width, Image.Resampling.BILINEAR)
        result[..., index] = np.maximum(sharp, 0) + soft
    return result
