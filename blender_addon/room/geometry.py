"""The scene's faces as arrays, in metres from a viewpoint.

Nothing here touches Blender's data after copying it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import bpy
import numpy as np
from mathutils import Matrix

from ..link import Problem
from .materials import CLEAR, Surface

MAX_TRIANGLES = 10_000_000
PROP_SIZE = 2.1  # metres: nothing smaller is a room, so the default cube is not one
# The attribute in which the projection keeps each face's own material index.
OWN_SLOT = "panfusion_slot"


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # (n, 3)
    triangles: np.ndarray  # (m, 3) vertex numbers
    things: np.ndarray  # (m,) the face's object, as an index into the snapshot's `things`
    materials: np.ndarray  # (m,) its material, as an index into the snapshot's `surfaces`
    parts: np.ndarray  # (m,) the loose part that it belongs to

    def seen_from(self, eye: np.ndarray) -> "Mesh":
        return replace(self, vertices=self.vertices - eye)

    def only(self, faces: np.ndarray) -> "Mesh":
        used, triangles = np.unique(self.triangles[faces], return_inverse=True)
        return Mesh(
            self.vertices[used],
            triangles.reshape(-1, 3),
            self.things[faces],
            self.materials[faces],
            self.parts[faces],
        )


@dataclass(frozen=True)
class Faces:
    vertices: np.ndarray
    triangles: np.ndarray
    slots: np.ndarray  # each triangle's material index

    def simplified(self, most: int) -> "Faces":
        """With vertices merged on a grid, which is made coarser until no more than `most` triangles
        are left.
        """
        faces = self
        cells = 256
        while len(faces.triangles) > most and cells > 1:
            low = faces.vertices.min(0)
            size = np.ptp(faces.vertices, axis=0).max()
            x, y, z = ((faces.vertices - low) * (cells / max(size, 1e-9))).astype(np.int64).T
            merged = np.unique(x << 20 | y << 10 | z, return_inverse=True)[1]
            vertices = np.stack([np.bincount(merged, axis) for axis in faces.vertices.T], 1)
            a, b, c = merged[faces.triangles.T]
            kept = (a != b) & (b != c) & (a != c)
            faces = Faces(
                vertices / np.bincount(merged)[:, None],
                np.stack([a, b, c], 1)[kept],
                faces.slots[kept],
            )
            cells = cells * 2 // 3
        return faces


class Shape:
    """A copy of one mesh in its own space, which its instances share."""

    def __init__(self, mesh: bpy.types.Mesh) -> None:
        self.vertices = np.empty((len(mesh.vertices), 3), np.float32)
        self._corners = np.empty(len(mesh.loops), np.int32)
        self._loops = np.empty(3 * len(mesh.loop_triangles), np.int32)
        self._slots = np.zeros(len(mesh.polygons), np.int32)
        self._polygons = np.zeros(len(mesh.loop_triangles), np.int32)
        # These are plain arrays in Blender, and so are copied many times faster than their like.
        mesh.attributes["position"].data.foreach_get("vector", self.vertices.ravel())
        mesh.attributes[".corner_vert"].data.foreach_get("value", self._corners)
        mesh.loop_triangles.foreach_get("loops", self._loops)
        if slots := mesh.attributes.get(OWN_SLOT) or mesh.attributes.get("material_index"):
            slots.data.foreach_get("value", self._slots)
            mesh.loop_triangle_polygons.foreach_get("value", self._polygons)

    @cached_property
    def triangles(self) -> np.ndarray:
        return self._corners[self._loops].reshape(-1, 3)

    @cached_property
    def faces(self) -> Faces:
        return Faces(self.vertices, self.triangles, self._slots[self._polygons])

    @cached_property
    def box(self) -> np.ndarray:
        return np.array(list(product(*((axis.min(), axis.max()) for axis in self.vertices.T))))

    @cached_property
    def loose_parts(self) -> np.ndarray:
        """A number for each triangle, shared by all that it is joined to.

        Vertices in one place count as joined.
        """
        # Adding zero turns -0 into 0.
        x, y, z = (self.vertices + np.float32(0)).view(np.uint32).astype(np.uint64).T
        places = (x << np.uint64(32) | y) ^ (z * np.uint64(0x9E3779B97F4A7C15))
        a, b, c = np.unique(places, return_inverse=True)[1][self.triangles.T]
        roots = np.arange(len(places))
        first = np.concatenate([a, a])
        second = np.concatenate([b, c])
        while (apart := first != second).any():
            first = first[apart]
            second = second[apart]
            roots[np.maximum(first, second)] = np.minimum(first, second)
            while ((further := roots[roots]) != roots).any():
                roots = further
            first = roots[first]
            second = roots[second]
        return _numbered(roots[a])


@dataclass(frozen=True)
class Thing:
    """An object, or one instance of it."""

    shape: Shape
    matrix: Matrix
    materials: np.ndarray  # for each slot, an index into the snapshot's `surfaces`
    source: int  # the `session_uid` of the object
    holder: int  # that of the object which instances it, or else its own
    is_linked: bool  # from another file, so that no change to it is saved
    is_chosen: bool  # by the artist, as a part of the room
    in_collection_instance: bool
    casts_shadow: bool
    camera_sees: bool


@dataclass(frozen=True)
class Snapshot:
    """What `copy_scene` takes from Blender, so that the rest can be done without it."""

    things: list[Thing]
    surfaces: list[Surface]  # the first is that of faces with no material
    material_ids: list[int]  # the `session_uid` for each
    metres: float  # in a unit
    searching: bool  # or were the room's objects chosen?

    @cached_property
    def is_clear(self) -> np.ndarray:
        """For each of the surfaces."""
        return np.array([surface.through > CLEAR for surface in self.surfaces])

    @cached_property
    def matrices(self) -> np.ndarray:
        return np.array([thing.matrix for thing in self.things]).reshape(-1, 4, 4)

    @cached_property
    def _boxes(self) -> np.ndarray:
        own = np.array([thing.shape.box for thing in self.things]).reshape(-1, 8, 3)
        return own @ self.matrices[:, :3, :3].swapaxes(1, 2) + self.matrices[:, None, :3, 3]

    def centres(self, viewpoint: np.ndarray) -> np.ndarray:
        """Of each thing, in metres from the viewpoint."""
        return (self._boxes.mean(1) - viewpoint) * self.metres

    def sizes_and_gaps(self, viewpoint: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How large each thing is, and how far from the viewpoint, in metres."""
        low = self._boxes.min(1) - viewpoint
        high = self._boxes.max(1) - viewpoint
        return (high - low).max(1) * self.metres, np.linalg.norm(
            np.clip(0, low, high), axis=1
        ) * self.metres


def _numbered(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 without gaps."""
    return ((np.bincount(labels) > 0).cumsum() - 1)[labels]


def join(
    snapshot: Snapshot,
    viewpoint: np.ndarray,
    pieces: Iterable[tuple[int, Faces, np.ndarray | None]],
) -> Mesh:
    """One mesh of some things.

    Each comes with its index, its faces, and its loose parts if those matter.
    """
    none = np.empty(0, int)
    arrays = [(np.empty((0, 3)), np.empty((0, 3), int), none, none, none)]
    vertex_count = triangle_count = 0
    for index, faces, parts in pieces:
        matrix = snapshot.matrices[index]
        count = len(faces.triangles)
        arrays.append(
            (
                (faces.vertices @ matrix[:3, :3].T + (matrix[:3, 3] - viewpoint)) * snapshot.metres,
                faces.triangles + vertex_count,
                np.full(count, index),
                snapshot.things[index].materials.take(faces.slots, mode="clip"),
                np.full(count, triangle_count) if parts is None else parts + triangle_count,
            )
        )
        vertex_count += len(faces.vertices)
        triangle_count += count
    vertices, triangles, things, materials, parts = map(np.concatenate, zip(*arrays, strict=True))
    return Mesh(vertices, triangles, things, materials, _numbered(parts))


def assemble(snapshot: Snapshot, viewpoint: np.ndarray) -> Mesh:
    """All that may be a part of the room."""
    sizes, gaps = snapshot.sizes_and_gaps(viewpoint)
    candidates = {}
    for index, thing in enumerate(snapshot.things):
        is_speck = sizes[index] < gaps[index] / 100
        is_detailed_prop = sizes[index] < PROP_SIZE and len(thing.shape.triangles) > 5000
        if thing.is_chosen or (snapshot.searching and not is_speck and not is_detailed_prop):
            candidates[index] = thing.shape
    if sum(len(shape.triangles) for shape in candidates.values()) > MAX_TRIANGLES:
        raise Problem(
            f"There are over {MAX_TRIANGLES:,} triangles. Choose only the walls, floor and ceiling"
        )
    return join(
        snapshot,
        viewpoint,
        ((index, shape.faces, shape.loose_parts) for index, shape in candidates.items()),
    )
