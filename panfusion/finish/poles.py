"""Repairs a pinched zenith and nadir.

A model paints the top and bottom rows like any others, though each is nearly one point. Looked at
straight on, their texture becomes a star of streaks. The streaks are blurred away around the pole,
and a model may then repaint the spot.
"""

from collections.abc import Callable

import numpy as np

from ..imaging import sphere
from ..imaging.color import to_linear, to_srgb
from ..imaging.resize import Kernel, resample
from ..imaging.warp import View

CAP = 30  # degrees from the pole that may change
PINCHED = 2.0  # a photograph's pinch is about 1 or less

# (n, s, s, 3) sRGB views and an (s, s) mask.
Repaint = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _from_pole(panorama: np.ndarray, pitch: int) -> np.ndarray:
    """The rows of a cap, from the pole outwards. They share the panorama's memory."""
    return panorama[:: 1 if pitch > 0 else -1][: len(panorama) * CAP // 180]


def pinch(radiance: np.ndarray, pitch: int) -> float:
    """How much the row at a pole varies, in units of the step between rows.

    It circles the pole at half a row.
    """
    rows = to_srgb(_from_pole(radiance, pitch)[:4])
    return float(
        np.abs(rows[0] - rows[0].mean(0)).mean() / (np.abs(np.diff(rows, axis=0)).mean() + 0.004)
    )


def _smooth(cap: np.ndarray, height: int, spread: float) -> np.ndarray:
    """Blur each row along its circle by `spread` rows' worth of angle at the pole, and by none at
    the cap's edge.
    """
    rows = np.arange(len(cap)) + 0.5
    sigmas = spread * (np.pi / height) * (1 - rows / len(cap)) ** 2 / np.sin(rows * np.pi / height)
    damping = np.exp(-0.5 * (sigmas[:, None] * np.arange(cap.shape[1] // 2 + 1)) ** 2)[..., None]
    return (
        np.fft.irfft(np.fft.rfft(cap, axis=1) * damping, cap.shape[1], axis=1)
        .clip(0)
        .astype(np.float32)
    )


def _soft(views: np.ndarray) -> np.ndarray:
    """The broad colours of (n, s, s, 3) views."""
    side = views.shape[1]
    taps = np.exp(-0.5 * ((np.arange(side) - np.arange(side)[:, None]) / (side / 16)) ** 2).astype(
        np.float32
    )
    taps /= taps.sum(1, keepdims=True)
    return np.moveaxis(taps @ np.moveaxis(views, -1, 1) @ taps.T, 1, -1)


def _repaint(radiance: np.ndarray, pitches: list[int], repaint: Repaint, size: int) -> None:
    views = [View(0, pitch, 90, size, size) for pitch in pitches]
    source = resample(np.minimum(radiance, 1), 4 * size, Kernel.BICUBIC)
    before = np.stack([to_srgb(view.take(source)) for view in views])
    rays = views[0].rays()
    after = repaint(
        before, (np.abs(rays[..., 2]) / np.linalg.norm(rays, axis=-1) > np.cos(np.radians(CAP)))
    )
    after = after + _soft(before - after)  # the model gives texture, and the light stays as it was
    for view, picture in zip(views, after, strict=True):
        cap = _from_pole(radiance, int(view.pitch))
        rays = sphere.directions(len(radiance), slice(len(cap))) * (1, 1, np.sign(view.pitch))
        weight = (2.5 * (1 - (np.arange(len(cap)) + 0.5) / len(cap))).clip(0, 1)[:, None, None]
        cap += weight * (to_linear(view.project(picture, rays)[0].clip(0, 1)) - np.minimum(cap, 1))


def pinched_poles(radiance: np.ndarray) -> dict[int, str]:
    """Their names, by their pitch."""
    poles = {90: "zenith", -90: "nadir"}
    return {pitch: name for pitch, name in poles.items() if pinch(radiance, pitch) > PINCHED}


def repair_poles(
    radiance: np.ndarray, repaint: Repaint | None = None, view_size: int = 0
) -> list[str]:
    """Repair an HDRI in place, and name the poles that needed it.

    What is above white is only blurred.
    """
    pinched = pinched_poles(radiance)
    for pitch in pinched:
        cap = _from_pole(radiance, pitch)
        cap[:] = _smooth(cap, len(radiance), max(2, len(radiance) / 45))
    if pinched and repaint is not None:
        _repaint(radiance, list(pinched), repaint, view_size)
    return list(pinched.values())
