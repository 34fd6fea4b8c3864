"""Reads a scene's room as a distance map."""

from dataclasses import dataclass

import numpy as np

from ..link import Problem
from . import rays
from .detect import bounds, find_room
from .geometry import PROP_SIZE, Mesh, Snapshot, assemble

MAP_HEIGHT = 256
EYE_HEIGHT = 1.6  # metres


class Outside(Problem):
    """There is a room, and the viewpoint is not in it."""


@dataclass(frozen=True)
class Room:
    distances: np.ndarray  # (H, 2H) metres, infinity where rays leave
    objects: frozenset[int]  # the `session_uid` of each object that it is made of
    eye: np.ndarray  # in the scene's units


def _standing_height(mesh: Mesh) -> float:
    """How far to lift a viewpoint that lies on the floor, as the 3D cursor usually does."""
    far = [(sign * mesh.vertices[:, axis] > 0.5)[mesh.triangles.T].all(0) for axis in (0, 1) for sign in (-1, 1)]
    pixels, distances, _ = rays.every_hit(mesh.vertices - (0, 0, 0.05), mesh.triangles[~np.any(far, 0)], 64)
    if not (distances[pixels == 2 * 64 * 64 - 1] < 0.1).any():
        return 0.0
    return min(EYE_HEIGHT, 0.6 * max(distances[pixels == 0], default=np.inf))


def _has_room_elsewhere(mesh: Mesh) -> bool:
    """Looks from the middle of all that is as high as a wall."""
    low, high = bounds(mesh)
    if not (tall := high[:, 2] - low[:, 2] > PROP_SIZE).any():
        return False
    return find_room(mesh.seen_from((low[tall].min(0) + high[tall].max(0)) / 2)) is not None


def read_room(snapshot: Snapshot, viewpoint: np.ndarray, *, stand: bool = False) -> Room | None:
    """The room around a world-space viewpoint: the chosen objects, or else whatever room is found there.

    With `stand`, a viewpoint on the floor is raised to eye height. Nothing here touches `bpy`.
    """
    mesh = assemble(snapshot, viewpoint)
    if not len(mesh.triangles):
        if snapshot.searching:
            return None
        raise Problem("The chosen room has no visible faces. Choose its walls, floor and ceiling")
    lift = np.array([0, 0, _standing_height(mesh) if stand else 0])
    mesh, faces, reach = mesh.seen_from(lift), np.ones(len(mesh.triangles), bool), np.inf
    if snapshot.searching:
        if (found := find_room(mesh)) is None:
            if _has_room_elsewhere(mesh):
                raise Outside("The viewpoint is outside the room")
            return None
        faces, reach = found
    distances = rays.nearest(mesh.vertices, mesh.triangles[faces], MAP_HEIGHT)
    low, high = np.array([(axis.min(), axis.max()) for axis in mesh.vertices.T]).T
    if not snapshot.searching and ((low[:2] > 0).any() or (high < 0).any() or not np.isfinite(distances).any()):
        raise Problem("The viewpoint is outside the chosen room. Move it inside")
    distances[distances * np.hypot(*rays.directions(MAP_HEIGHT).T[:2]).T > reach] = np.inf
    chords = distances + np.roll(distances[::-1], MAP_HEIGHT, 1)  # through the viewpoint, from surface to surface
    if distances.min() < 1e-3 or (np.isfinite(chords).all() and chords.min() < min(0.7, chords.max() / 5)):
        raise Problem("The viewpoint is on or inside a wall. Move it into the room")
    owners = frozenset(np.flatnonzero(np.bincount(mesh.owners[faces])).tolist())
    return Room(distances, owners, viewpoint + lift / snapshot.metres)
