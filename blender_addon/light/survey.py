"""Samples the surfaces that the camera sees and those that light them, so that any light can be
tried on them.

It is a coarse radiosity solution, which needs no render: a render would hold Blender up while it
loads the scene.
"""

from dataclasses import dataclass

import numpy as np

from . import dot, tangents
from .tracer import Hits, Tracer

RAYS = 16  # from each sample
GENERATIONS = 2  # of samples that the camera does not see
NEIGHBOURS = 12  # among which the noise of the rays is averaged
UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Escapes:
    """The rays from the samples that left the scene."""

    samples: np.ndarray
    directions: np.ndarray
    through: np.ndarray
    layers: np.ndarray


def scatter(normals: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(n, count, 3) directions about each normal, spread as a matt surface gathers its light."""
    across, up = tangents(normals)
    shifts = rng.random((2, len(normals), 1))
    radii = np.sqrt((np.arange(count) + shifts[0]) / count)[..., None]
    turns = 2 * np.pi * (np.arange(count) * 0.618034 + shifts[1])[..., None]
    sideways = np.cos(turns) * across[:, None] + np.sin(turns) * up[:, None]
    return radii * sideways + np.sqrt(1 - radii**2) * normals[:, None]


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Less a constant for each row."""
    return dot(second, second) - 2 * first @ second.T


class Survey:
    """The first `seen` samples are the camera's."""

    def __init__(self, tracer: Tracer, origins: np.ndarray, directions: np.ndarray) -> None:
        rng = np.random.default_rng(0)
        self.tracer = tracer
        self.view = tracer.cast(origins, directions, from_camera=True)
        self.seen = int(self.view.landed.sum())
        generations = [self.view]
        for _ in range(GENERATIONS):
            last = generations[-1]
            onwards = scatter(last.normals[last.landed], 1, rng)[:, 0]
            generations.append(tracer.cast(last.points[last.landed], onwards))
        self.points = np.concatenate([hits.points[hits.landed] for hits in generations])
        self.normals = np.concatenate([hits.normals[hits.landed] for hits in generations])
        self.materials = tracer.mesh.materials[
            np.concatenate([hits.faces[hits.landed] for hits in generations])
        ]
        self.is_ground = self._under_sky(self.points, self.normals)

        count = len(self.points)
        senders = np.arange(count).repeat(RAYS)
        rays = scatter(self.normals, RAYS, rng).reshape(-1, 3)
        self.hits = hits = tracer.cast(self.points[senders], rays)
        left = ~hits.landed
        self.escapes = Escapes(senders[left], rays[left], hits.through[left], hits.layers[left])
        self.landed_from = senders[hits.landed]
        # How much of its view each sample fills with each.
        self._gathering = np.zeros((count, count), np.float32)
        self._smoothing = np.zeros((count, count), np.float32)
        if count:
            self._connect(hits)

    @property
    def openness(self) -> float:
        """The share of the sky in the view from what the camera sees, not counting any behind
        glass.
        """
        is_open = (self.escapes.samples < self.seen) & (self.escapes.layers[:, 0] < 0)
        return float(is_open.sum() / max(self.seen * RAYS, 1))

    def _under_sky(self, points: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Whether each point is ground, with nothing above it."""
        is_ground = normals[:, 2] > 0.7
        above = self.tracer.cast(points[is_ground], UP)
        is_ground[is_ground] = ~above.landed & (above.layers[:, 0] < 0)
        return is_ground

    @staticmethod
    def _features(points: np.ndarray, normals: np.ndarray, under_sky: np.ndarray) -> np.ndarray:
        """Points that are near each other in these have much the same light.

        A floor is not like the ground outside.
        """
        return np.column_stack([points.clip(-200, 200), 1.5 * normals, 5 * under_sky]).astype(
            np.float32
        )

    def _connect(self, hits: Hits) -> None:
        own = self._features(self.points, self.normals, self.is_ground)
        points = hits.points[hits.landed]
        normals = hits.normals[hits.landed]
        ends = self._features(points, normals, self._under_sky(points, normals))
        nearest = np.concatenate(
            [_squared_distances(some, own).argmin(1) for some in np.array_split(ends, 16)]
        )
        np.add.at(self._gathering, (self.landed_from, nearest), hits.through[hits.landed] / RAYS)
        count = min(NEIGHBOURS, len(own))
        neighbours = _squared_distances(own, own).argpartition(count - 1, axis=1)[:, :count]
        np.put_along_axis(self._smoothing, neighbours, 1 / count, axis=1)

    def mean_over_rays(self, samples: np.ndarray, radiance: np.ndarray) -> np.ndarray:
        """The irradiance at every sample from the (n, 3) radiance that these samples' rays met."""
        gathered = np.zeros((len(self.points), 3))
        np.add.at(gathered, samples, radiance * np.pi / RAYS)
        return self._smoothing @ gathered.astype(np.float32)

    def from_direction(self, direction: np.ndarray, count: int | None = None) -> np.ndarray:
        """The irradiance from a sun of strength 1, at the first `count` samples."""
        points = self.points[:count]
        cosines = (self.normals[:count] @ direction).clip(0)
        facing = cosines > 0
        cosines[facing] *= self.tracer.reaches(points[facing], direction, np.inf)
        return cosines

    def from_point(self, position: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
        """The irradiance from a source of intensity 1, and the direction from it to each sample."""
        distances = np.linalg.norm(position - self.points, axis=1)
        towards = (position - self.points) / distances[:, None]
        cosines = dot(self.normals, towards).clip(0)
        facing = cosines > 0
        cosines[facing] *= self.tracer.reaches(
            self.points[facing], towards[facing], distances[facing] - 0.02
        )
        return cosines / (distances**2 + size**2 / np.pi), -towards

    def bounced(self, direct: np.ndarray, albedo: np.ndarray, bounces: int) -> np.ndarray:
        """The (n, 3) irradiance that the samples give each other, when they are given `direct`."""
        indirect = np.zeros(direct.shape, np.float32)
        for _ in range(bounces):
            indirect = self._smoothing @ (
                self._gathering @ (albedo * (direct + indirect)).astype(np.float32)
            )
        return indirect
