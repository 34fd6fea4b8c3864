"""Reads a scene's room as a distance map."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..link import Problem
from . import rays
from .detect import Shell, bounds, find_room
from .geometry import PROP_SIZE, Mesh, Snapshot, assemble

MAP_HEIGHT = 256
EYE_HEIGHT = 1.6  # metres
SLAB = 0.5  # metres: the thickest floor that a viewpoint is lifted out of


class Outside(Problem):
    """There is a room, and the viewpoint is not in it."""

    def __init__(self, room: "Room") -> None:
        super().__init__("The viewpoint is outside the room")
        self.room = room


class Misplaced(Problem):
    """The viewpoint is in a wall, or outside the objects that were chosen."""


@dataclass(frozen=True)
class Room:
    distances: np.ndarray  # (H, 2H) metres, infinity where rays leave
    # The `session_uid` of each object whose ray visibility governs a part of it, and no prop.
    objects: frozenset[int]
    eye: np.ndarray  # in the scene's units
    shell: Mesh  # its faces, glass included, in metres from the eye
    loose_props: int  # how many other loose parts stand in it

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Whether (..., 3) points, in metres from the eye, lie between the eye and a surface."""
        distances = self.distances[rays.pixels(points, MAP_HEIGHT)]
        return (np.linalg.norm(points, axis=-1) < distances) & np.isfinite(distances)


def _standing_height(mesh: Mesh) -> float:
    """How far to lift a viewpoint that lies on the floor or in it, as the 3D cursor usually does."""
    far = [
        (sign * mesh.vertices[:, axis] > 0.5)[mesh.triangles.T].all(0)
        for axis in (0, 1)
        for sign in (-1, 1)
    ]
    near = np.flatnonzero(~np.any(far, 0))
    pixels, distances, faces = rays.every_hit(
        mesh.vertices - (0, 0, SLAB), mesh.triangles[near], 64
    )
    ceiling = SLAB + max(distances[pixels == 0], default=np.inf)
    is_down = (pixels == 2 * 64 * 64 - 1) & (distances < SLAB + 0.15)
    for height, face in zip(SLAB - distances[is_down], near[faces[is_down]], strict=True):
        corners = mesh.vertices[mesh.triangles[mesh.parts == mesh.parts[face]]]
        # A floor, and not a low table.
        if height < 0.05 or np.ptp(corners, axis=(0, 1))[:2].min() > PROP_SIZE:
            return round(height, 2) + min(EYE_HEIGHT, 0.6 * (ceiling - height))
    return 0.0


def _middles(mesh: Mesh) -> Iterator[np.ndarray]:
    """Places at eye height among all that is as high as a wall, the very middle first."""
    low, high = bounds(mesh)
    tall = high[:, 2] - low[:, 2] > PROP_SIZE
    if tall.any():
        low = low[tall].min(0)
        high = high[tall].max(0)
        for x, y in ((0.5, 0.5), (0.3, 0.35), (0.7, 0.65)):
            yield low + (high - low) * (x, y, 0) + (0, 0, min(EYE_HEIGHT, (high[2] - low[2]) / 2))


def _chosen_shell(snapshot: Snapshot, mesh: Mesh, is_clear: np.ndarray) -> Shell:
    """Chosen objects are taken as they are.

    But a collection instance is chosen whole, so its furniture is left out.
    """
    instanced = np.array([thing.in_collection_instance for thing in snapshot.things])[mesh.things]
    found = find_room(mesh, is_clear) if instanced.any() else None
    return Shell(np.ones_like(instanced) if found is None else found.faces | ~instanced)


def _governing(snapshot: Snapshot, shell: Mesh) -> frozenset[int]:
    """Where nodes or particles place a linked object, no override can take its place, so their
    holder governs.
    """
    things = [snapshot.things[index] for index in np.unique(shell.things)]
    return frozenset(
        one.holder if one.is_linked and not one.in_collection_instance else one.source
        for one in things
    )


def _read(snapshot: Snapshot, mesh: Mesh, viewpoint: np.ndarray, stand: bool) -> Room | None:
    """`mesh` is seen from the viewpoint."""
    lift = np.array([0, 0, _standing_height(mesh) if stand else 0])
    mesh = mesh.seen_from(lift)
    is_clear = snapshot.is_clear[mesh.materials]
    shell = (
        find_room(mesh, is_clear) if snapshot.searching else _chosen_shell(snapshot, mesh, is_clear)
    )
    if shell is None:
        return None
    distances = rays.nearest(mesh.vertices, mesh.triangles[shell.faces & ~is_clear], MAP_HEIGHT)
    low, high = np.array([(axis.min(), axis.max()) for axis in mesh.vertices.T]).T
    if not snapshot.searching and (
        (low[:2] > 0).any() or (high < 0).any() or not np.isfinite(distances).any()
    ):
        raise Misplaced("The viewpoint is outside the chosen room. Move it inside")
    distances[~shell.spans(rays.directions(MAP_HEIGHT) * distances.clip(max=1e9)[..., None])] = (
        np.inf
    )
    if not np.isfinite(distances).any():
        return None
    # Through the viewpoint, from surface to surface.
    chords = distances + np.roll(distances[::-1], MAP_HEIGHT, 1)
    if distances.min() < 1e-3 or (
        np.isfinite(chords).all() and chords.min() < min(0.7, chords.max() / 5)
    ):
        raise Misplaced("The viewpoint is on or inside a wall. Move it into the room")
    faces = mesh.only(shell.faces)
    is_prop = ~shell.faces & shell.spans(mesh.vertices[mesh.triangles[:, 0]])
    eye = viewpoint + lift / snapshot.metres
    return Room(
        distances,
        _governing(snapshot, faces),
        eye,
        faces,
        np.count_nonzero(np.bincount(mesh.parts[is_prop])),
    )


def read_room(snapshot: Snapshot, viewpoint: np.ndarray, *, stand: bool = False) -> Room | None:
    """The room around a world-space viewpoint: the chosen objects, or else whatever room is found
    there.

    With `stand`, a viewpoint on the floor is raised to eye height. Nothing here touches `bpy`.
    """
    mesh = assemble(snapshot, viewpoint)
    if not len(mesh.triangles):
        if snapshot.searching:
            return None
        raise Problem("The chosen room has no visible faces. Choose its walls, floor and ceiling")
    room = _read(snapshot, mesh, viewpoint, stand)
    if room is None and (elsewhere := room_elsewhere(snapshot, mesh, viewpoint)):
        raise Outside(elsewhere)
    return room


def room_elsewhere(snapshot: Snapshot, mesh: Mesh, viewpoint: np.ndarray) -> Room | None:
    """A room in the middle of what is built. `mesh` is seen from the viewpoint."""
    for middle in _middles(mesh):
        with suppress(Misplaced):
            if room := _read(
                snapshot, mesh.seen_from(middle), viewpoint + middle / snapshot.metres, False
            ):
                return room
    return None
