"""The scene's evaluated faces as arrays, in metres from the viewpoint."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..link import Problem

HELPER = "panfusion_helper"  # marks the objects that the add-on itself adds
MAX_TRIANGLES = 10_000_000
PROP_SIZE = 2.1  # metres: nothing smaller is a room, so the default cube is not one


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # (n, 3)
    triangles: np.ndarray  # (m, 3) vertex numbers
    owners: np.ndarray  # (m,) the `session_uid` of the object whose visibility governs the face
    parts: np.ndarray  # (m,) the loose part that the face belongs to

    def seen_from(self, eye: np.ndarray) -> "Mesh":
        return replace(self, vertices=self.vertices - eye)


class Shape:
    """A copy of one mesh in its own space, which its instances share."""

    def __init__(self, mesh: Any) -> None:
        self.vertices = np.empty((len(mesh.vertices), 3), np.float32)
        self._corners, self._loops = (
            np.empty(len(mesh.loops), np.int32),
            np.empty(3 * len(mesh.loop_triangles), np.int32),
        )
        # These three are plain arrays in Blender, and so are copied many times faster than their like.
        mesh.attributes["position"].data.foreach_get("vector", self.vertices.ravel())
        mesh.attributes[".corner_vert"].data.foreach_get("value", self._corners)
        mesh.loop_triangles.foreach_get("loops", self._loops)

    @cached_property
    def triangles(self) -> np.ndarray:
        return self._corners[self._loops].reshape(-1, 3)

    @cached_property
    def box(self) -> np.ndarray:
        return np.array(list(product(*((axis.min(), axis.max()) for axis in self.vertices.T))))

    @cached_property
    def loose_parts(self) -> np.ndarray:
        """A number for each triangle, shared by all that it is joined to. Vertices in one place count as joined."""
        x, y, z = (self.vertices + np.float32(0)).view(np.uint32).astype(np.uint64).T  # adding zero turns -0 into 0
        places = (x << np.uint64(32) | y) ^ (z * np.uint64(0x9E3779B97F4A7C15))
        a, b, c = np.unique(places, return_inverse=True)[1][self.triangles.T]
        roots, first, second = np.arange(len(places)), np.concatenate([a, a]), np.concatenate([b, c])
        while (apart := first != second).any():
            first, second = first[apart], second[apart]
            roots[np.maximum(first, second)] = np.minimum(first, second)
            while ((further := roots[roots]) != roots).any():
                roots = further
            first, second = roots[first], roots[second]
        return _numbered(roots[a])


@dataclass(frozen=True)
class Snapshot:
    """What `copy_scene` takes from Blender, so that the rest can be done without it."""

    placed: list[tuple[Shape, Any, int]]  # each with its matrix and its owner
    metres: float  # in a unit
    searching: bool  # or were the objects chosen?


def _numbered(labels: np.ndarray) -> np.ndarray:
    """The same groups, numbered from 0 without gaps."""
    return ((np.bincount(labels) > 0).cumsum() - 1)[labels]


def _plainly_a_prop(box: np.ndarray, triangles: int) -> bool:
    """Spares the search what is a mere speck, and what is small and detailed."""
    low, high = box.min(0), box.max(0)
    size, gap = (high - low).max(), np.linalg.norm(np.clip(0, low, high))
    return bool(size < gap / 100 or (size < PROP_SIZE and triangles > 5000))


def _rendered(layer: Any) -> Iterator[Any]:
    """The objects under a layer collection that a render includes."""
    if not layer.collection.hide_render:
        if not layer.exclude:
            yield from (thing for thing in layer.collection.objects if not thing.hide_render)
        for child in layer.children:
            yield from _rendered(child)


def _is_fog(thing: Any) -> bool:
    material = thing.active_material
    output = material and material.node_tree and material.node_tree.get_output_node("ALL")
    return bool(output and output.inputs[1].is_linked and not output.inputs[0].is_linked)


def _placements(depsgraph: Any, holders: set[Any]) -> Iterator[tuple[Any, Any, Any]]:
    """Each evaluated object that the holders show, with its holder and its matrix. They last only until the next."""
    unseen = set(holders)
    # Curves and text turn up here too, as instances of their evaluated meshes.
    for instance in depsgraph.object_instances:
        holder = (instance.parent if instance.is_instance else instance.object).original
        unseen.discard(holder)
        if holder in holders and instance.show_self:
            yield instance.object, holder, instance.matrix_world
    # Artists hide a ceiling or a wall in the viewport to look in, but it still renders.
    for holder in sorted(unseen, key=lambda thing: thing.name_full):
        thing = holder.evaluated_get(depsgraph)
        yield thing, holder, thing.matrix_world


def metres_of(scene: Any) -> float:
    """In a unit."""
    return 1 if scene.unit_settings.system == "NONE" else scene.unit_settings.scale_length


def copy_scene(depsgraph: Any, chosen: list[Any] | None) -> Snapshot:
    """The meshes of the chosen objects and of what they instance, or else of everything that renders."""
    searching = chosen is None
    holders = set(_rendered(depsgraph.view_layer.layer_collection) if chosen is None else chosen)
    shapes: dict[int, Shape | None] = {}
    placed = []
    for thing, holder, matrix in _placements(depsgraph, holders):
        source = thing.original
        if thing.type != "MESH" or HELPER in source:
            continue
        if searching and holder.instance_type == "COLLECTION" and source.hide_render:
            continue
        if (key := thing.data.as_pointer()) not in shapes:
            shapes[key] = (
                Shape(thing.data) if len(thing.data.polygons) and not (searching and _is_fog(source)) else None
            )
        if (shape := shapes[key]) is not None:
            placed.append((shape, matrix.copy(), (holder if source.library else source).session_uid))
    return Snapshot(placed, metres_of(depsgraph.scene), searching)


def assemble(snapshot: Snapshot, viewpoint: np.ndarray) -> Mesh:
    pieces = [(np.empty((0, 3)), np.empty((0, 3), int), np.empty(0, int), np.empty(0, int))]
    vertex_count = triangle_count = 0
    for shape, matrix, owner in snapshot.placed:
        matrix, count = np.array(matrix), len(shape.triangles)
        turn, shift = matrix[:3, :3].T * snapshot.metres, (matrix[:3, 3] - viewpoint) * snapshot.metres
        if snapshot.searching and _plainly_a_prop(shape.box @ turn + shift, count):
            continue
        if triangle_count + count > MAX_TRIANGLES:
            raise Problem(f"There are over {MAX_TRIANGLES:,} triangles. Choose only the walls, floor and ceiling")
        parts = (shape.loose_parts if snapshot.searching else np.zeros(count, int)) + triangle_count
        pieces.append((shape.vertices @ turn + shift, shape.triangles + vertex_count, np.full(count, owner), parts))
        vertex_count, triangle_count = vertex_count + len(shape.vertices), triangle_count + count
    vertices, triangles, owners, parts = map(np.concatenate, zip(*pieces, strict=True))
    return Mesh(vertices, triangles, owners, _numbered(parts))
