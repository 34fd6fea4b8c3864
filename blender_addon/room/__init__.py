"""Reads a scene's room as a distance map."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..link import Problem
from .detect import find_room
from .geometry import gather
from .rays import Caster

MAP_HEIGHT = 256
EYE_HEIGHT = 1.6  # metres


@dataclass(frozen=True)
class Room:
    distances: np.ndarray  # (H, 2H) metres, infinity where rays leave
    objects: frozenset[int]  # the `session_uid` of each object that it is made of


def _standing_height(caster: Caster) -> float:
    """How far to lift a viewpoint that lies on the floor, as the 3D cursor usually does."""
    lift = np.array([0, 0, 0.05])
    if not any(distance < 0.1 for distance, *_ in caster.through(lift, np.array([0, 0, -1.0]))):
        return 0.0
    overhead = [distance for distance, *_ in caster.through(lift, np.array([0, 0, 1.0]))]
    return min(EYE_HEIGHT, 0.6 * max(overhead, default=np.inf))


def _room(distances: np.ndarray, owners: np.ndarray) -> Room:
    chords = distances + np.roll(distances[::-1], MAP_HEIGHT, 1)  # through the viewpoint, from surface to surface
    if distances.min() < 1e-3 or (np.isfinite(chords).all() and chords.min() < min(0.7, chords.max() / 5)):
        raise Problem("The viewpoint is on or inside a wall. Move it into the room")
    return Room(distances, frozenset(np.unique(owners).tolist()))


def read_room(depsgraph: Any, viewpoint: Any, chosen: list[Any] | None = None, *, stand: bool = False) -> Room | None:
    """The room around a world-space viewpoint: the chosen objects, or else whatever room is found there.

    With `stand`, a viewpoint on the floor is raised to eye height.
    """
    mesh = gather(depsgraph, viewpoint, chosen)
    if not len(mesh.triangles):
        if chosen is None:
            return None
        raise Problem("The chosen room has no visible faces. Choose its walls, floor and ceiling")
    caster = Caster(mesh.vertices, mesh.triangles)
    eye = np.array([0, 0, _standing_height(caster) if stand else 0])
    if chosen is not None:
        distances, _ = caster.panorama(eye, MAP_HEIGHT)
        beside = (mesh.vertices.min(0) > eye)[:2].any() or (mesh.vertices.max(0) < eye).any()
        if beside or not np.isfinite(distances).any():
            raise Problem("The viewpoint is outside the chosen room. Move it inside")
        return _room(distances, mesh.owners)

    if (found := find_room(mesh, caster, eye)) is None:
        return None
    faces, reach = found
    if not faces.all():
        caster = Caster(mesh.vertices, mesh.triangles[faces])
    distances, spread = caster.panorama(eye, MAP_HEIGHT)
    return _room(np.where(spread > reach, np.inf, distances), mesh.owners[faces])
