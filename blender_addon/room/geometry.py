"""The scene's evaluated faces as arrays, in metres from the viewpoint."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ..link import Problem

MAX_TRIANGLES = 10_000_000
PROP_SIZE = 2.1  # metres: nothing smaller is a room, so the default cube is not one


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # (n, 3)
    triangles: np.ndarray  # (m, 3) vertex numbers
    owners: np.ndarray  # (m,) the `session_uid` of the object whose visibility governs the face
    parts: np.ndarray  # (m,) the loose part that the face belongs to


class _Shape:
    """One mesh in its own space, which its instances share."""

    def __init__(self, mesh: Any) -> None:
        self.vertices = np.empty((len(mesh.vertices), 3), np.float32)
        self.triangles = np.empty((len(mesh.loop_triangles), 3), np.int32)
        mesh.vertices.foreach_get("co", self.vertices.ravel())
        mesh.loop_triangles.foreach_get("vertices", self.triangles.ravel())
        self.box = np.array(list(product(*zip(self.vertices.min(0), self.vertices.max(0), strict=True))))

    @cached_property
    def loose_parts(self) -> np.ndarray:
        """A number for each triangle, shared by all that it is joined to. Vertices in one place count as joined."""
        places = (self.vertices + 0.0).view("V12").ravel()  # adding zero turns -0 into 0
        corners = np.unique(places, return_inverse=True)[1][self.triangles]
        roots = np.arange(len(places))
        while ((found := roots[corners]) != (least := found.min(1, keepdims=True))).any():
            np.minimum.at(roots, found.ravel(), least.repeat(3))
            while ((further := roots[roots]) != roots).any():
                roots = further
        return np.unique(least.ravel(), return_inverse=True)[1]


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


def gather(depsgraph: Any, viewpoint: Any, chosen: list[Any] | None) -> Mesh:
    """The faces of the chosen objects and of what they instance, or else of everything that renders."""
    searching, units = chosen is None, depsgraph.scene.unit_settings
    holders = set(_rendered(depsgraph.view_layer.layer_collection) if chosen is None else chosen)
    metres = 1.0 if units.system == "NONE" else units.scale_length
    shapes: dict[int, _Shape] = {}
    pieces = [(np.empty((0, 3)), np.empty((0, 3), int), np.empty(0, int), np.empty(0, int))]
    vertex_count = triangle_count = 0
    for thing, holder, matrix in _placements(depsgraph, holders):
        source = thing.original
        if thing.type != "MESH" or not len(thing.data.polygons):
            continue
        if (key := thing.data.as_pointer()) not in shapes:
            shapes[key] = _Shape(thing.data)
        shape, matrix = shapes[key], np.array(matrix)
        turn, shift = matrix[:3, :3].T * metres, (matrix[:3, 3] - np.array(viewpoint)) * metres
        count = len(shape.triangles)
        if searching and (_plainly_a_prop(shape.box @ turn + shift, count) or _is_fog(source)):
            continue
        if triangle_count + count > MAX_TRIANGLES:
            raise Problem(f"There are over {MAX_TRIANGLES:,} triangles. Choose only the walls, floor and ceiling")
        owners = np.full(count, (holder if source.library else source).session_uid)
        parts = (shape.loose_parts if searching else np.zeros(count, int)) + triangle_count
        pieces.append((shape.vertices @ turn + shift, shape.triangles + vertex_count, owners, parts))
        vertex_count, triangle_count = vertex_count + len(shape.vertices), triangle_count + count
    vertices, triangles, owners, parts = map(np.concatenate, zip(*pieces, strict=True))
    return Mesh(vertices, triangles, owners, np.unique(parts, return_inverse=True)[1])
