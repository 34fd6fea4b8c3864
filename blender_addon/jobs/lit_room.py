"""Lights a set that will be in the picture.

Its walls stay solid, and the world is what lies outside.
"""

import json
import math
from dataclasses import dataclass, replace

import bpy
import numpy as np
from bpy.types import World

from ..light import LUMA, sun
from ..light.lamps import Lamp, Source, for_lit_room
from ..light.meter import Exposure, Meter, Sky
from ..light.openings import Opening, find_openings
from ..light.site import Choice, Site, Stage, Use
from ..light.survey import Survey
from ..link.steps import Steps, in_thread
from ..room import materials, rays
from ..room.shot import looking_around
from ..scene import controls, lamps, material_edits, world
from ..scene.material_edits import Edit

# Where this share of the rays from what the camera sees leave, there is no need for portals.
IN_THE_OPEN = 0.2
TEXTURED = 6  # so many of the materials that fill most of the room have their images read
LAYOUT_HEIGHT = 128
# The width of Cycles' importance map. Its own choice is twice this, and takes seconds per render.
SAMPLE_MAP = 2048
# Seen from outside by night, a room is this much brighter than a photograph from within shows it.
GLOW = 4


@dataclass(frozen=True)
class Plan:
    """All that can be known before the world is."""

    choice: Choice
    stage: Stage
    survey: Survey
    meter: Meter
    openings: list[Opening]
    sun_places: list[sun.Place]
    edits: dict[Edit, set[int]]  # the `session_uid` of each material that needs one

    @property
    def is_exterior(self) -> bool:
        return self.choice.use is Use.EXTERIOR


@dataclass(frozen=True)
class Inside:
    """The room from its middle, for painting its lamps."""

    origin: np.ndarray
    distances: np.ndarray


def _look(stage: Stage, is_exterior: bool) -> tuple[Survey, list[Opening], list[sun.Place]]:
    survey = Survey(stage.tracer, stage.origins, stage.camera.directions)
    in_the_open = is_exterior or survey.openness > IN_THE_OPEN
    if in_the_open:  # the ground is in the sun wherever that stands
        subject = np.where(survey.is_ground[: survey.seen], 0.3, 1)
    else:  # what is seen through a window does not count
        subject = ~survey.is_ground[: survey.seen] & (survey.view.layers[survey.view.landed, 0] < 0)
    places = sun.score_places(survey, stage.camera.directions, subject, in_the_open=in_the_open)
    return survey, [] if in_the_open else find_openings(survey, missing_walls=True), places


def _surfaces(stage: Stage, survey: Survey) -> Steps[list[materials.Surface]]:
    """The snapshot's, with the true colours of the images that matter. One is read in each step."""
    surfaces = list(stage.snapshot.surfaces)
    ids = stage.snapshot.material_ids
    counts = np.bincount(survey.materials, minlength=len(ids))
    common = [index for index in np.argsort(-counts) if surfaces[index].is_textured]
    for index in common[:TEXTURED]:
        material = next((one for one in bpy.data.materials if one.session_uid == ids[index]), None)
        if material is not None and counts[index] > 0.02 * counts.sum():
            surfaces[index] = materials.describe(material, reads_images=True)
            yield None
    return surfaces


def _edits(
    stage: Stage, survey: Survey, surfaces: list[materials.Surface]
) -> dict[Edit, list[int]]:
    """The glass that light comes through, and the green ground that it comes from, as indices into
    `surfaces`.
    """
    layers = survey.escapes.layers
    crossings = np.bincount(stage.tracer.mesh.materials[layers[layers >= 0]])
    # A wine glass at a window is crossed too, but seldom.
    crossed = np.flatnonzero(crossings > 0.02 * len(layers))
    # A green carpet in a room with an open top is under the sky too, and its bounce is wanted.
    ground = np.unique(survey.materials[survey.is_ground]) if survey.openness < IN_THE_OPEN else []
    return {
        Edit.GLASS: [index for index in crossed if surfaces[index].is_glass],
        Edit.LAWN: [index for index in ground if surfaces[index].is_green],
    }


def plan(site: Site, choice: Choice, stage: Stage) -> Steps[Plan]:
    survey, openings, places = yield from in_thread(_look, stage, choice.use is Use.EXTERIOR)
    surfaces = yield from _surfaces(stage, survey)
    edits = _edits(stage, survey, surfaces)
    for index in edits[Edit.LAWN]:
        surfaces[index] = replace(surfaces[index], albedo=np.full(3, surfaces[index].albedo @ LUMA))
    meter = yield from in_thread(Meter, survey, surfaces, site.shot, stage.eye, site.metres)
    ids = {
        edit: {stage.snapshot.material_ids[index] for index in indices}
        for edit, indices in edits.items()
    }
    return Plan(choice, stage, survey, meter, openings, places, ids)


def plan_indoors(site: Site, exterior: Plan) -> Steps[Plan]:
    """For the lamps that make a building's windows glow by night."""
    stage = replace(exterior.stage, camera=looking_around(exterior.stage.eye))
    return plan(site, replace(exterior.choice, use=Use.LIGHT), stage)


def sky_of(header: dict[str, str], rotation: float) -> Sky:
    """In the scene's axes."""
    outside = json.loads(header["outside"])
    light = json.loads(header["light"])
    radiance = np.array(outside["sky"])
    sky = Sky(
        outside["time"],
        np.roll(radiance, -round(rotation / math.pi * len(radiance)), 1),
        None,
        np.zeros(3),
    )
    if not (outside["sun"] and light):
        return sky
    direction = rays.turned(np.array(light["direction"]), rotation)
    return replace(
        sky, sun_direction=direction, sun_power=np.multiply(light["colour"], light["strength"])
    )


def inside_of(planned: Plan) -> Inside:
    """The eye may be the camera, in a corner.

    So this looks from the middle of what was surveyed, if that is free.
    """
    room = planned.choice.room
    points = planned.survey.points
    assert room is not None
    indoors = points[room.holds(0.97 * points)]
    origin = np.median(indoors, 0) * (1, 1, 0) if len(indoors) else np.zeros(3)
    if (
        not room.holds(1.1 * origin)
        or planned.stage.tracer.cast(origin, rays.evenly(20)).distances.min() < 0.3
    ):
        origin = np.zeros(3)
    solid = room.shell.triangles[~planned.stage.snapshot.is_clear[room.shell.materials]]
    distances = rays.nearest(room.shell.vertices - origin, solid, LAYOUT_HEIGHT)
    distances[distances > 2 * room.distances[np.isfinite(room.distances)].max()] = np.inf
    return Inside(origin, distances)


def lamps_from(planned: Plan, inside: Inside, header: dict[str, str], sky: Sky) -> list[Lamp]:
    # The room's own surfaces will do the reflecting.
    sources = [source for source in Source.all_in(header) if source.kind != "reflection"]
    walls = [
        float(inside.distances[rays.pixels(source.direction, LAYOUT_HEIGHT)]) for source in sources
    ]
    return for_lit_room(sources, walls, planned.survey, inside.origin, by_day=not sky.is_dark)


def expose(planned: Plan, indoors: Plan, sky: Sky, fittings: list[Lamp]) -> Exposure:
    """`indoors` is the plan that the lamps were made for. In an exterior shot, that is another."""
    exposure = indoors.meter.expose(sky, indoors.openings, fittings, exterior=indoors.is_exterior)
    if indoors is planned:
        return exposure
    glowing = [lamp.scaled(GLOW) for lamp in exposure.lamps if lamp.kind != "PORTAL"]
    return replace(planned.meter.expose(sky, [], [], exterior=True), lamps=glowing)


def _counted(count: int, one: str, several: str) -> list[str]:
    if count == 0:
        return []
    return [one if count == 1 else f"{count} {several}"]


def furnish(new: World, planned: Plan, sky: Sky, exposure: Exposure) -> str:
    """Give a new world all that lights the room.

    Returns what that changes in the scene, in words.
    """
    sockets = controls.sockets(new)
    sockets["gain"].default_value = exposure.gain
    sockets["view"].default_value = exposure.view
    sockets["indoors"].default_value = 1
    if not planned.is_exterior:
        sockets["eevee_low"].default_value = sockets["eevee_high"].default_value = exposure.ambient
        sockets["eevee_slant"].default_value = exposure.slant
    world.use_eevee_colour(new)
    # In a room that lamps light, Cycles' samples are better spent on those.
    new.cycles.sampling_method = "NONE" if exposure.is_lamplit else "MANUAL"
    new.cycles.sample_map_resolution = SAMPLE_MAP
    new[world.RECORD]["sun"] = sky.sun_direction is not None
    edited = {
        edit: [one for one in bpy.data.materials if one.session_uid in ids]
        for edit, ids in planned.edits.items()
    }
    for edit in Edit:
        material_edits.record(new, edit, edited[edit])
    panes = edited[Edit.GLASS]
    fittings = exposure.lamps
    if any(material.library for material in panes):
        # Linked glass cannot be changed, and the sky's light would come through it as noise. Lamps
        # take its place.
        fittings = [
            replace(lamp, kind="AREA") if lamp.kind == "PORTAL" else lamp for lamp in fittings
        ]
        if fittings:
            sockets["caustics"].default_value = 0
            new.cycles.sampling_method = "NONE"
    lamps.add_to_lit_room(new, fittings, planned.stage.eye, planned.stage.snapshot.metres)

    portals = sum(lamp.kind == "PORTAL" for lamp in fittings)
    added = _counted(new[world.RECORD]["sun"], "a moon" if sky.is_dark else "a sun", "")
    added += _counted(portals, "a portal", "portals") + _counted(
        len(fittings) - portals, "a lamp", "lamps"
    )
    sentences = [f"Added {', '.join(added)}."] if added else []
    if local := [material.name for material in panes if not material.library]:
        sentences.append(f"Light now passes through {', '.join(local)}.")
    if (stops := planned.meter.own_stops) > 1:
        sentences.append(
            f"Your own lamps alone overexpose it by {stops:.0f} EV: "
            "turn them down to see this light."
        )
    if lawns := [material.name for material in edited[Edit.LAWN] if not material.library]:
        sentences.append(f"The light from {', '.join(lawns)} is no longer green.")
    if linked := [material.name for material in panes if material.library]:
        sentences.append(
            f"The glass {', '.join(linked)} is linked, so the sun passes only all-glass objects."
        )
    return " ".join(sentences)
