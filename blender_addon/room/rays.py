"""Casts rays at triangles. Which way their normals point makes no difference."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mathutils import Vector
from mathutils.bvhtree import BVHTree

MAX_LAYERS = 24


def directions(height: int) -> np.ndarray:
    """Where each pixel of an environment texture looks, top row first: the middle is +X, and a quarter in is +Y."""
    steps = (np.arange(2 * height) + 0.5) * np.pi / height
    azimuth, polar = np.meshgrid(np.pi - steps, steps[:height])
    return np.stack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], -1)


def _rows(array: np.ndarray) -> list[tuple[Any, ...]]:
    """Several times faster than `tolist()`, whose million small lists keep the garbage collector busy."""
    return list(zip(*array.T.tolist(), strict=True))


class Caster:
    def __init__(self, vertices: np.ndarray, triangles: np.ndarray) -> None:
        self._tree = BVHTree.FromPolygons(_rows(vertices), _rows(triangles), all_triangles=True)

    def through(self, origin: np.ndarray, direction: np.ndarray) -> Iterator[tuple[float, Any, int]]:
        """The distance, normal and triangle of every surface along a ray, nearest first."""
        start, ray, travelled = Vector(origin), Vector(direction), 0.0
        for _ in range(MAX_LAYERS):
            _, normal, triangle, distance = self._tree.ray_cast(start + ray * travelled, ray)
            if triangle is None:
                return
            yield travelled + distance, normal, triangle
            travelled = (travelled + distance) * 1.0001 + 1e-4

    def panorama(self, origin: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
        """The distance to the first surface at every pixel, infinite where there is none, and its horizontal part."""
        rays, start, cast = directions(height), Vector(origin), self._tree.ray_cast
        hits = np.array([cast(start, ray)[3] for ray in _rows(rays.reshape(-1, 3))], np.float32)
        distances = np.where(np.isnan(hits), np.inf, hits).reshape(rays.shape[:2])
        return distances, distances * np.hypot(rays[..., 0], rays[..., 1])
