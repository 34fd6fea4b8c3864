"""Closes the seam of a panorama whose two ends do not meet."""

import numpy as np
from scipy import ndimage

NEAR = 8  # columns on each side that show how large a step usually is
# The least step that counts, in the logarithm of the light: about two levels of 8 bits.
VISIBLE = 0.04
SEAM_ROWS = 0.2  # a seam stands out in this share of the rows. A lamp's edge does in fewer
CLIPPED = 0.95  # a lamp must stay this white, or its range would not be recovered
LAMP = 0.5  # how far the step at a lamp is from that of the rows around it


def _logs(radiance: np.ndarray, dark: float) -> np.ndarray:
    return np.log(radiance + np.float32(dark))


def _dark(radiance: np.ndarray) -> float:
    return max(0.1 * float(np.median(radiance[:, 0])), 1e-6)


def _steps(radiance: np.ndarray) -> np.ndarray:
    """Between the columns around the wrap, in each row. The wrap's own is the middle one."""
    strip = _logs(np.concatenate([radiance[:, -NEAR:], radiance[:, :NEAR]], 1), _dark(radiance))
    return np.abs(np.diff(strip, axis=1)).mean(2)


def seam_ratio(radiance: np.ndarray) -> float:
    """The step across the wrap, as a multiple of the largest between the columns beside it."""
    steps = _steps(radiance).mean(0)
    return float(steps[NEAR - 1] / (np.delete(steps, NEAR - 1).max() + 1e-4))


def _has_seam(radiance: np.ndarray) -> bool:
    steps = _steps(radiance)
    stands_out = steps[:, NEAR - 1] > np.delete(steps, NEAR - 1, 1).max(1) + VISIBLE
    return bool(seam_ratio(radiance) >= 1.15 and stands_out.mean() > SEAM_ROWS)


def close_seam(radiance: np.ndarray) -> bool:
    """Mend a seam in place, and say whether there was one.

    Broad differences fade slowly, and fine ones quickly.
    """
    if not _has_seam(radiance):
        return False
    (height, width) = radiance.shape[:2]
    dark = _dark(radiance)
    peak = radiance[:, [0, -1]].max()
    gap = _logs(radiance[:, 0], dark) - _logs(radiance[:, -1], dark)
    window = np.hanning(2 * (height // 32) + 3)
    # Without a lamp that the wrap cuts.
    usual = ndimage.median_filter(gap, (2 * len(window) + 1, 1), mode="nearest")
    padded = np.pad(usual, ((len(window) // 2,) * 2, (0, 0)), "edge")
    broad = np.stack(
        [np.convolve(channel, window / window.sum(), "valid") for channel in padded.T], -1
    )
    reach = width // 12
    slow, quick = (
        (1 - (np.arange(reach) + 0.5) / span).clip(0)[:, None]
        for span in (reach, max(3, width / 200))
    )
    shift = (broad[:, None] * slow + (gap - broad)[:, None] * quick) / 2
    is_lamp_row = np.abs(gap - usual).max(-1) > LAMP
    for side, sign in ((radiance[:, :reach], -1), (radiance[:, : -reach - 1 : -1], 1)):
        mended = ((side + dark) * np.exp(sign * shift) - dark).clip(0, np.maximum(side, peak))
        is_lamp = (side.min(-1) >= CLIPPED) & is_lamp_row[:, None]
        side[~is_lamp] = mended[~is_lamp]
    return True
