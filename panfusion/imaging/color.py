"""The sRGB transfer curve and Rec.709 luminance."""

from collections.abc import Sequence

import numpy as np

LUMA = np.array([0.2126, 0.7152, 0.0722], dtype=np.float32)
# The x and y of red, green, blue and white.
REC709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)


def to_linear(encoded: np.ndarray) -> np.ndarray:
    """sRGB values in [0, 1] as linear light."""
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4).astype(
        np.float32
    )


_LINEAR = to_linear(np.arange(256) / 255)


def from_srgb8(image: np.ndarray) -> np.ndarray:
    return _LINEAR[image]


def to_srgb(linear: np.ndarray) -> np.ndarray:
    """Linear light, clipped to [0, 1], as sRGB values in [0, 1]."""
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_srgb8(linear: np.ndarray) -> np.ndarray:
    return np.rint(to_srgb(linear) * 255).astype(np.uint8)


def rgb_to_xyz(chromaticities: Sequence[float]) -> np.ndarray:
    """The matrix for the x and y of red, green, blue and white.

    White is scaled to D65's, so that it stays white.
    """
    x, y = np.reshape([*chromaticities, *REC709[6:]], (5, 2)).T
    xyz = np.stack([x, y, 1 - x - y])
    primaries = xyz[:, :3]
    white = xyz[:, 3] / y[3]
    d65 = xyz[:, 4] / y[4]
    return (d65 / white)[:, None] * primaries * np.linalg.solve(primaries, white)
