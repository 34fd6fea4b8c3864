"""Casts rays through a simplified copy of the scene."""

from dataclasses import dataclass

import numpy as np
from mathutils.bvhtree import BVHTree

from ..room.geometry import PROP_SIZE, Faces, Mesh, Shape, Snapshot, join
from . import dot, unit

BUDGET = 100_000  # triangles
# the most that one thing keeps: a wall needs its windows, and a prop only its bulk
LARGE = 60_000
SMALL = 1_000
NUDGE = 5e-4  # metres: how far from a surface a ray starts
MAX_LAYERS = 8  # of glass and curtains


@dataclass(frozen=True)
class Hits:
    """Where rays end. For one that leaves the scene, `faces` is -1 and `distances` infinite."""

    faces: np.ndarray
    distances: np.ndarray
    points: np.ndarray
    normals: np.ndarray  # facing the ray
    through: np.ndarray  # the share of the light that the clear faces on the way let pass
    layers: np.ndarray  # (n, MAX_LAYERS): those faces in their order, and then -1

    @property
    def landed(self) -> np.ndarray:
        return self.faces >= 0


def simplified(snapshot: Snapshot, eye: np.ndarray) -> Mesh:
    """The things that look largest from the eye, until the budget is spent."""
    sizes, gaps = snapshot.sizes_and_gaps(eye)
    apparent = sizes / (gaps + 3)
    made: dict[tuple[Shape, int], Faces] = {}
    pieces = []
    left = BUDGET
    for index in np.argsort(-apparent, kind="stable"):
        if left <= 0 or apparent[index] < 0.02:
            break
        if sizes[index] > PROP_SIZE:
            most = min(LARGE, max(SMALL, left * 3 // 5))
        else:
            most = SMALL if left > BUDGET / 3 else 100
        shape = snapshot.things[index].shape
        if (shape, most) not in made:
            made[shape, most] = shape.faces.simplified(most)
        pieces.append((index, made[shape, most], None))
        left -= len(made[shape, most].triangles)
    return join(snapshot, eye, pieces)


class Tracer:
    def __init__(self, snapshot: Snapshot, mesh: Mesh) -> None:
        self.mesh = mesh
        self._tree = BVHTree.FromPolygons(
            mesh.vertices.tolist(), mesh.triangles.tolist(), all_triangles=True
        )
        a, b, c = mesh.vertices[mesh.triangles].swapaxes(0, 1)
        self.normals = unit(np.cross(b - a, c - a))
        # What the folds of a curtain reflect, they partly reflect onwards.
        through = np.array(
            [min(1, surface.through + 0.7 * surface.albedo.mean()) for surface in snapshot.surfaces]
        )
        through = (through * snapshot.is_clear)[mesh.materials]
        casts_shadow = np.array([thing.casts_shadow for thing in snapshot.things])[mesh.things]
        camera_sees = np.array([thing.camera_sees for thing in snapshot.things])[mesh.things]
        self._for_light = np.where(casts_shadow, through, 1)
        self._for_camera = np.where(camera_sees, through, 1)

    def _nearest(
        self, origins: np.ndarray, directions: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # Only numbers are kept, since thousands of live lists would set off the garbage collector
        # and stall Blender.
        faces = []
        distances = []
        starts, ways = (zip(*vectors.T.tolist(), strict=True) for vectors in (origins, directions))
        for _, _, face, distance in map(self._tree.ray_cast, starts, ways):
            faces.append(-1 if face is None else face)
            distances.append(np.inf if face is None else distance)
        return np.array(faces, int), np.array(distances)

    def cast(
        self, origins: np.ndarray, directions: np.ndarray, *, from_camera: bool = False
    ) -> Hits:
        origins, directions = np.broadcast_arrays(origins, directions)
        passed = self._for_camera if from_camera else self._for_light
        count = len(origins)
        faces = np.full(count, -1)
        layers = np.full((count, MAX_LAYERS), -1)
        distances = np.zeros(count)
        through = np.ones(count)
        going = np.arange(count)
        for layer in range(MAX_LAYERS):
            starts = origins[going] + directions[going] * distances[going, None]
            faces[going], further = self._nearest(starts, directions[going])
            distances[going] += further
            going = going[(faces[going] >= 0) & (passed[faces[going]] > 0)]
            if not len(going):
                break
            layers[going, layer] = faces[going]
            through[going] *= passed[faces[going]]
            distances[going] += NUDGE
        normals = (
            self.normals[faces] * np.where(dot(self.normals[faces], directions) > 0, -1, 1)[:, None]
        )
        points = (
            origins + directions * np.where(faces >= 0, distances, 0)[:, None] + NUDGE * normals
        )
        return Hits(faces, distances, points, normals, through, layers)

    def reaches(
        self, origins: np.ndarray, directions: np.ndarray, distances: np.ndarray | float
    ) -> np.ndarray:
        """The share of the light that gets that far."""
        hits = self.cast(origins, directions)
        return hits.through * (hits.distances >= distances)
