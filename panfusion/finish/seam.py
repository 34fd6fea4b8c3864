"""Closes the seam of a panorama whose two ends do not meet."""

import numpy as np

NEAR = 8  # columns on each side that show how large a step usually is


def _logs(radiance: np.ndarray, dark: float) -> np.ndarray:
    return np.log(radiance + np.float32(dark))


def _dark(radiance: np.ndarray) -> float:
    return max(0.1 * float(np.median(radiance[:, 0])), 1e-6)


def seam_ratio(radiance: np.ndarray) -> float:
    """The step across the wrap, as a multiple of the largest between the columns beside it."""
    strip = _logs(np.concatenate([radiance[:, -NEAR:], radiance[:, :NEAR]], 1), _dark(radiance))
    steps = np.abs(np.diff(strip, axis=1)).mean((0, 2))
    return float(steps[NEAR - 1] / (np.delete(steps, NEAR - 1).max() + 1e-4))


def close_seam(radiance: np.ndarray) -> bool:
    """Mend a seam in place, and say whether there was one. Broad differences fade slowly, and fine ones quickly."""
    if seam_ratio(radiance) < 1.15:
        return False
    (height, width), dark, peak = radiance.shape[:2], _dark(radiance), radiance[:, [0, -1]].max()
    gap = _logs(radiance[:, 0], dark) - _logs(radiance[:, -1], dark)
    window = np.hanning(2 * (height // 32) + 3)
    padded = np.pad(gap, ((len(window) // 2,) * 2, (0, 0)), "edge")
    broad = np.stack([np.convolve(channel, window / window.sum(), "valid") for channel in padded.T], -1)
    reach = width // 12
    slow, quick = ((1 - (np.arange(reach) + 0.5) / span).clip(0)[:, None] for span in (reach, max(3, width / 200)))
    shift = (broad[:, None] * slow + (gap - broad)[:, None] * quick) / 2
    for side, sign in ((radiance[:, :reach], -1), (radiance[:, : -reach - 1 : -1], 1)):
        side[:] = ((side + dark) * np.exp(sign * shift) - dark).clip(0, np.maximum(side, peak))
    return True
