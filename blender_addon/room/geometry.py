"""The scene's evaluated faces as arrays, in metres from the viewpoint."""

from dataclasses import dataclass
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


def _loose_parts(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """A number for each triangle that is shared by all it is joined to. Vertices in one place count as joined."""
    places = np.ascontiguousarray(vertices + 0.0).view("V12").ravel()
    corners = np.unique(places, return_inverse=True)[1][triangles]
    roots = np.arange(len(vertices))
    while ((found := roots[corners]) != (least := found.min(1, keepdims=True))).any():
        np.minimum.at(roots, found.ravel(), least.repeat(3))
        while ((further := roots[roots]) != roots).any():
            roots = further
    return np.unique(least.ravel(), return_inverse=True)[1]


def _arrays(mesh: Any) -> tuple[np.ndarray, np.ndarray]:
    vertices, triangles = (
        np.empty((len(mesh.vertices), 3), np.float32),
        np.empty((len(mesh.loop_triangles), 3), np.int32),
    )
    mesh.vertices.foreach_get("co", vertices.ravel())
    mesh.loop_triangles.foreach_get("vertices", triangles.ravel())
    return vertices, triangles


def _plainly_a_prop(box: np.ndarray, triangles: int) -> bool:
    """Spares the search what is a mere speck, and what is small and detailed."""
    low, high = box.min(0), box.max(0)
    size, gap = (high - low).max(), np.linalg.norm(np.clip(0, low, high))
    return bool(size < gap / 100 or (size < PROP_SIZE and triangles > 5000))


def gather(depsgraph: Any, viewpoint: Any, chosen: list[Any] | None) -> Mesh:
    """The faces of the chosen objects and of what they instance, or else of everything that renders."""
    wanted = None if chosen is None else {thing.session_uid for thing in chosen}
    units = depsgraph.scene.unit_settings
    metres = 1.0 if units.system == "NONE" else units.scale_length
    shapes: dict[int, tuple[np.ndarray, ...]] = {}
    pieces = [(np.empty((0, 3)), np.empty((0, 3), int), np.empty(0, int), np.empty(0, int))]
    vertex_count = triangle_count = 0
    # Curves and text turn up here too, as instances of their evaluated meshes.
    for instance in depsgraph.object_instances:
        thing = instance.object
        if thing.type != "MESH" or not instance.show_self or not len(thing.data.polygons):
            continue
        source, holder = thing.original, (instance.parent if instance.is_instance else thing).original
        matrix = np.array(instance.matrix_world)
        turn, shift = matrix[:3, :3].T * metres, (matrix[:3, 3] - np.array(viewpoint)) * metres
        if wanted is not None and holder.session_uid not in wanted:
            continue
        if wanted is None and (holder.hide_render or source.hide_render):
            continue
        if (key := thing.data.as_pointer()) not in shapes:
            vertices, triangles = _arrays(thing.data)
            box = np.stack(np.meshgrid(*zip(vertices.min(0), vertices.max(0), strict=True)), -1).reshape(8, 3)
            shapes[key] = vertices, triangles, box
        vertices, triangles, box, *parts = shapes[key]
        if wanted is None and _plainly_a_prop(box @ turn + shift, len(triangles)):
            continue
        if triangle_count + len(triangles) > MAX_TRIANGLES:
            raise Problem(f"There are over {MAX_TRIANGLES:,} triangles. Choose only the walls, floor and ceiling")
        if not parts:
            parts = [_loose_parts(vertices, triangles) if wanted is None else np.zeros(len(triangles), int)]
            shapes[key] += (parts[0],)
        owner = np.full(len(triangles), (holder if source.library else source).session_uid)
        pieces.append((vertices @ turn + shift, triangles + vertex_count, owner, parts[0] + triangle_count))
        vertex_count, triangle_count = vertex_count + len(vertices), triangle_count + len(triangles)
    vertices, triangles, owners, numbers = map(np.concatenate, zip(*pieces, strict=True))
    return Mesh(vertices, triangles, owners, np.unique(numbers, return_inverse=True)[1])
