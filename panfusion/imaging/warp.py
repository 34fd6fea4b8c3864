"""Moves pixels between a panorama and flat pictures."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F

from . import sphere


def _read(pixels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Bilinear samples of (H, W, C) pixels at (h, w, 2) places from -1 to 1."""
    source, grid = (
        torch.from_numpy(np.asarray(array, np.float32))[None] for array in (pixels, places)
    )
    samples = F.grid_sample(
        source.permute(0, 3, 1, 2), grid, padding_mode="border", align_corners=False
    )
    return samples[0].permute(1, 2, 0).numpy()


def look(panorama: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """What an (H, 2H, C) panorama shows along (h, w, 3) directions."""
    places = sphere.places(rays)
    width = panorama.shape[1]
    seen = _read(panorama, places)
    # Between the last column and the first. Padding instead would copy the whole panorama.
    across = np.abs(places[..., 0]) > 1 - 1 / width
    if across.any():
        x, y = places[across].T
        seen[across] = _read(
            panorama[:, [-1, 0]], np.stack([(x - np.sign(x)) * width / 2, y], -1)[None]
        )[0]
    return seen


@dataclass(frozen=True)
class View:
    """A level pinhole camera. Angles are in degrees, and `fov` spans the picture's width."""

    yaw: float
    pitch: float
    fov: float
    width: int
    height: int

    @property
    def _reach(self) -> np.ndarray:
        return np.tan(np.radians(self.fov) / 2) * np.array([1, self.height / self.width])

    def rays(self) -> np.ndarray:
        x, y = (
            (2 * np.arange(size, dtype=np.float32) + 1) / size - 1
            for size in (self.width, self.height)
        )
        forward, right, down = (
            sphere.axes(self.yaw, self.pitch) * np.r_[1, self._reach][:, None]
        ).astype(np.float32)
        return forward + x[:, None] * right + y[:, None, None] * down

    def take(self, panorama: np.ndarray) -> np.ndarray:
        return look(panorama, self.rays())

    def project(self, picture: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The picture along (h, w, 3) directions, and how far out in it each lies: 0 in the middle,
        1 at the edge.
        """
        local = rays @ sphere.axes(self.yaw, self.pitch).T
        places = (local[..., 1:] / np.maximum(local[..., :1], 1e-9) / self._reach).clip(-2, 2)
        return _read(picture, places), np.where(local[..., 0] > 0, np.abs(places).max(-1), 2)
