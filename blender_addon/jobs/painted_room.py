"""Paints a blockout that stands for a place.

The panorama is the world, and is shown on the walls.
"""

import json
from dataclasses import dataclass, replace

import numpy as np
from bpy.types import World

from ..light.lamps import Lamp, Source, for_painted_room
from ..light.openings import find_openings
from ..light.survey import Survey
from ..light.tracer import Tracer
from ..room import Room, rays
from ..room.geometry import Faces, Snapshot
from ..room.shot import looking_around
from ..scene import lamps, walls, world

INSET = 0.004  # metres: how far in front of a wall a cover lies


@dataclass(frozen=True)
class Fittings:
    """What makes the panorama's light local."""

    lamps: list[Lamp]  # in the panorama's axes
    # The radiance above which they take over. None leaves the lighting to the world.
    floor: float | None
    covers: np.ndarray  # (n, 3, 3) corners, in the scene's space


def fit(snapshot: Snapshot, room: Room, header: dict[str, str], rotation: float) -> Fittings:
    shell = room.shell
    faces = Faces(shell.vertices, shell.triangles, np.arange(len(shell.triangles))).simplified(
        20_000
    )
    coarse = replace(shell.only(faces.slots), vertices=faces.vertices, triangles=faces.triangles)
    tracer = Tracer(snapshot, coarse)
    eye = looking_around(np.zeros(3))
    openings = find_openings(Survey(tracer, eye.origins, eye.directions), missing_walls=False)
    panes = [(one.corners(0.08) + INSET * one.normal)[[[0, 1, 2], [0, 2, 3]]] for one in openings]
    covers = room.eye + np.concatenate([np.empty((0, 3, 3)), *panes]) / snapshot.metres

    sources = [
        replace(source, direction=rays.turned(source.direction, rotation))
        for source in Source.all_in(header)
    ]
    # Under an open sky with a sun, the light comes from afar, and Cycles must be able to aim at it.
    suns = [source for source in sources if source.kind in ("sun", "moon")]
    if suns and not for_painted_room(suns, tracer, openings):
        return Fittings([], None, covers)
    found = for_painted_room(sources, tracer, openings)
    turned_back = [
        replace(
            lamp,
            position=rays.turned(lamp.position, -rotation),
            normal=rays.turned(lamp.normal, -rotation),
        )
        for lamp in found
    ]
    return Fittings(turned_back, json.loads(header["lights"])["floor"], covers)


def furnish(new: World, fittings: Fittings, metres: float) -> None:
    """Give a new world what its projection needs."""
    if len(fittings.covers):
        lamps.add_covers(new, fittings.covers)
    if fittings.floor is not None:
        new[world.RECORD][walls.FLOOR] = fittings.floor
        lamps.add_to_painted_room(new, fittings.lamps, metres)
        world.use_eevee_colour(new)
