"""Finds the room that the artist means, and decides whether to light it or to paint it."""

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np

from ..room import Misplaced, Outside, Room, read_room, room_elsewhere
from ..room.geometry import Snapshot, assemble
from ..room.materials import Surface
from ..room.shot import Camera, Shot, looking_around
from . import unit
from .tracer import Tracer, simplified

# The share of the picture that the room's inside fills in a cutaway, and not in an exterior shot.
LOOKING_IN = 0.06
# so many plain objects, coloured ones or loose parts are a room's furniture
FURNISHED = 6
COLOURED = 3
LOOSE = 24


class Use(Enum):
    """A world's record stores the name."""

    LIGHT = "Lit the room"
    EXTERIOR = "Lit an exterior shot"
    PAINT = "Painted the room"
    NO_ROOM = "Made from the prompt alone"


@dataclass(frozen=True)
class Site:
    """What is read from the scene."""

    snapshot: Snapshot | None  # None where the artist wants no room
    viewpoint: np.ndarray
    is_cursor: bool  # then it is only a first guess, and may be raised to eye height or passed over
    shot: Shot
    metres: float  # in a unit


@dataclass(frozen=True)
class Stage:
    """The scene around a room's eye, ready for rays."""

    snapshot: Snapshot
    eye: np.ndarray
    camera: Camera

    @cached_property
    def tracer(self) -> Tracer:
        return Tracer(self.snapshot, simplified(self.snapshot, self.eye))

    @property
    def origins(self) -> np.ndarray:
        """Of the camera's rays, in metres from the eye."""
        return (self.camera.origins - self.eye) * self.snapshot.metres


@dataclass(frozen=True)
class Choice:
    use: Use
    reason: str = ""
    room: Room | None = None
    stage: Stage | None = None  # for LIGHT and EXTERIOR


def _around_camera(site: Site) -> Room | None:
    if site.snapshot is not None and site.shot.camera is not None:
        with suppress(Outside, Misplaced):
            return read_room(site.snapshot, site.shot.camera.position)
    return None


def locate(site: Site) -> Room | None:
    """The room around the viewpoint.

    Where the 3D cursor is in none, the camera serves. It may raise `Outside`.
    """
    if site.snapshot is None:
        return None
    try:
        room = read_room(site.snapshot, site.viewpoint, stand=site.is_cursor)
    except (Outside, Misplaced) as problem:
        if not site.is_cursor:
            raise
        room = _around_camera(site)
        if room is None and isinstance(problem, Misplaced):
            room = room_elsewhere(
                site.snapshot, assemble(site.snapshot, site.viewpoint), site.viewpoint
            )
        if room is None:
            raise
    return room or (_around_camera(site) if site.is_cursor else None)


def inside_share(stage: Stage, room: Room) -> float:
    """How much of the camera's picture is the room's inside, not counting what it sees through
    glass.
    """
    seen = stage.tracer.cast(stage.origins, stage.camera.directions, from_camera=True)
    points = seen.points[seen.landed & (seen.layers[:, 0] < 0)]
    distances = np.linalg.norm(points, axis=1)
    back = stage.tracer.cast(points, -unit(points), from_camera=True)
    is_inside = (back.distances > distances) & (back.layers[:, 0] < 0) & room.holds(0.97 * points)
    return float(is_inside.sum() / len(seen.faces))


def _is_finish(surface: Surface) -> bool:
    return surface.is_textured or surface.is_glass or np.ptp(surface.albedo) > 0.015


def why_a_set(snapshot: Snapshot, room: Room) -> str | None:
    """None for a blockout: plain grey walls, with no more than a few things between them."""
    shell = [snapshot.surfaces[index] for index in np.unique(room.shell.materials) if index]
    if (
        any(map(_is_finish, shell))
        or len({round(float(surface.albedo.mean()), 2) for surface in shell}) > 1
    ):
        return "it has its own materials"
    sizes, _ = snapshot.sizes_and_gaps(room.eye)
    centres = snapshot.centres(room.eye)
    corners = room.shell.vertices
    is_within = ((centres > corners.min(0)) & (centres < corners.max(0))).all(1)
    is_near = np.linalg.norm(centres, axis=1) < room.distances[np.isfinite(room.distances)].max()
    is_prop = (sizes > 0.25) & is_within & is_near
    is_prop[room.shell.things] = False
    props = [snapshot.things[index] for index in np.flatnonzero(is_prop)]
    coloured = sum(
        any(_is_finish(snapshot.surfaces[index]) for index in prop.materials) for prop in props
    )
    if len(props) >= FURNISHED or coloured >= COLOURED or room.loose_props >= LOOSE:
        return "it is furnished"
    return None


def choose(site: Site, wanted: str) -> Choice:
    """`wanted` is AUTO, LIGHT or PAINT."""
    snapshot = site.snapshot
    camera = site.shot.camera
    try:
        room = locate(site)
        viewpoint_is_inside = True
    except Outside as outside:  # as it may well be, in a landscape with a house
        if wanted == "PAINT" or (camera is None and wanted == "AUTO"):
            return Choice(
                Use.NO_ROOM, "the viewpoint is outside the room. Move it inside to fit the room"
            )
        room = outside.room
        viewpoint_is_inside = False
    if snapshot is None or room is None:
        if wanted == "LIGHT" and snapshot is not None and snapshot.things and camera is not None:
            return Choice(
                Use.EXTERIOR, "no room was found", stage=Stage(snapshot, camera.position, camera)
            )
        return Choice(Use.NO_ROOM, "there is no room")
    if wanted == "PAINT":
        return Choice(Use.PAINT, room=room)

    in_shot = room
    offset = np.zeros(3) if camera is None else (camera.position - room.eye) * site.metres
    if camera is not None and offset.any() and not room.holds(offset):
        in_shot = _around_camera(site) or room
        stage = Stage(snapshot, in_shot.eye, camera)
        if in_shot is room and inside_share(stage, room) < LOOKING_IN:
            return Choice(Use.EXTERIOR, "the camera is outside the building", room, stage)
    else:
        stage = Stage(snapshot, room.eye, camera or looking_around(room.eye))
    reason = "" if wanted == "LIGHT" else why_a_set(snapshot, in_shot)
    if reason is not None:
        return Choice(Use.LIGHT, reason, in_shot, stage)
    return Choice(Use.PAINT, "it is a plain blockout", room if viewpoint_is_inside else in_shot)
