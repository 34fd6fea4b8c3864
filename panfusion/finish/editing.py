"""Keeps part of a panorama: what is outside a mask, or a photograph."""

import numpy as np
from PIL import Image

from ..imaging import sphere
from ..imaging.resize import blur, from_rows, resample, resize_flat, spread
from ..imaging.warp import View

FADE = 0.08  # how far a photograph's edge is carried outwards, as a share of its half width


def blend(kept: np.ndarray, new: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Put `kept` into `new`, in place, outside an (h, 2h, 1) mask.

    The two cross-fade just inside its edge.
    """
    width = new.shape[1]
    inside = mask if mask.shape[1] == width else resample(mask, width, Image.Resampling.NEAREST)
    depth = (2 * blur(resample(mask, 512), 192) - 0.8).clip(0.05, 1)
    for rows in sphere.bands(len(new)):
        weight = inside[rows] * resample(depth, width, rows=rows)
        new[rows] = kept[rows] + weight * (new[rows] - kept[rows])
    return new


def _logit(linear: np.ndarray) -> np.ndarray:
    return np.log((linear + 0.02) / (1.3 - linear))


def harmonise(painted: np.ndarray, start: np.ndarray, mask: np.ndarray, far: float) -> np.ndarray:
    """Tint what a model painted inside a mask so that it meets what was kept.

    `far` of the tint reaches everywhere.
    """
    new, old, inside = (resample(one, 256) for one in (painted, start, mask.clip(0, 1)))
    if inside.min() > 0.5:
        return painted
    rim = inside * (blur(1 - inside, 96) > 0.05)
    gap = spread(spread(_logit(old), 1 - inside) - _logit(new), rim)
    tint = gap * (far + (1 - far) * (2.5 * blur(1 - inside, 32)).clip(0, 1))
    gain = np.exp(resample(tint, painted.shape[1]) * mask.clip(0, 1))
    # Black and white stay as they are, and so do the lights.
    return painted * gain / (1 + painted * (gain - 1))


def _no_finer(photo: np.ndarray, view: View, width: int) -> np.ndarray:
    """The photograph at the panorama's resolution, so that sampling it does not alias."""
    scale = min(1, np.tan(np.radians(view.fov) / 2) * width / np.pi / view.width * 1.3)
    size = (max(2, round(view.width * scale)), max(2, round(view.height * scale)))
    return resize_flat(photo, size)


def paste(panorama: np.ndarray, photo: np.ndarray, view: View) -> np.ndarray:
    """Put a photograph into a panorama, in place. Returns the (H, 2H) pixels that it covers."""
    photo = _no_finer(photo, view, panorama.shape[1])
    covered = np.empty(panorama.shape[:2], bool)
    for rows in sphere.bands(len(panorama)):
        colours, outwards = view.project(photo, sphere.directions(len(panorama), rows))
        weight = (1 - (outwards[..., None] - 1) / FADE).clip(0, 1) ** 2
        panorama[rows] = colours * weight + panorama[rows] * (1 - weight)
        covered[rows] = outwards <= 1
    return covered


def surround(photo: np.ndarray, view: View, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A first guess at the panorama around a photograph, and the (H, 2H, 1) mask of what a model is
    to paint.

    The guess carries each height's colours all the way round, which gives the model the
    photograph's light and horizon.
    """
    panorama = np.zeros((width // 2, width, 3), np.float32)
    covered = paste(panorama, photo, view)
    counts = covered.sum(1)
    seen = np.flatnonzero(counts > counts.max() / 3)
    means = (panorama * covered[..., None])[seen].sum(1) / counts[seen, None]
    panorama = blur(from_rows(seen, means, len(panorama)), 64)
    paste(panorama, photo, view)
    return panorama, (~covered[..., None]).astype(np.float32)
