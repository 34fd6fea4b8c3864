"""Carries an order out, a step at a time.

The scene changes only at the very end, and all at once.
"""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import bpy
import numpy as np
from bpy.types import ID, Scene, World, bpy_prop_collection

from ..activity import Draft, activity
from ..light import sun
from ..light.site import Choice, Use, choose
from ..link import Problem, generation
from ..link.schema import MAX_PROMPT, Request
from ..link.steps import Progress, Steps, in_thread
from ..room import EYE_HEIGHT
from ..scene import controls, lighting, stand_in, walls, world
from . import backend_choice, lit_room, painted_room
from .order import Order
from .requests import layout_file, send

THUMBNAIL = Request(size=256, detail=0, upscaler="plain", repair=False)
DOME_RADIUS = 30  # metres

Furnish = Callable[[World], str]  # completes a new world, and says what that changes in the scene


@dataclass(frozen=True)
class Prepared:
    """An order whose room has been read."""

    order: Order
    choice: Choice
    plan: lit_room.Plan | None  # for a room that is lit

    def layout(self, distances: np.ndarray, rotation: float | None = None) -> Request:
        return Request(
            layout=layout_file(distances, rotation), layout_strength=self.order.layout_strength
        )

    def _sun_places(self, plan: lit_room.Plan) -> list[tuple[float, float]]:
        start = self.order.start
        if start.sun is not None:
            return [start.sun]
        turn = math.degrees(start.rotation or 0)
        return [
            ((yaw + turn) % 360, pitch)
            for yaw, pitch in sun.offer(plan.sun_places, self.order.seed)
        ]

    def request(self) -> Request:
        request = self.order.request | self.order.start.request
        if self.plan is not None:
            return request | Request(
                outside=self.order.outside, sun_places=self._sun_places(self.plan)
            )
        if self.choice.room is not None:
            return request | self.layout(self.choice.room.distances, self.order.start.rotation)
        return request


def prepare(order: Order) -> Steps[Prepared]:
    yield Progress("Reading the room")
    choice = yield from in_thread(choose, order.site, order.use)
    plan = (
        None
        if choice.stage is None
        else (yield from lit_room.plan(order.site, choice, choice.stage))
    )
    return Prepared(order, choice, plan)


def find(blocks: bpy_prop_collection, session_uid: int) -> ID:
    if (found := next((one for one in blocks if one.session_uid == session_uid), None)) is None:
        raise Problem("The scene or its world was deleted while PanFusion was at work")
    return found


def show_new_world(scene: Scene, new: World, stand_ins: frozenset[int]) -> None:
    """Give the scene a world that has just been made."""
    stand_in.note_room(scene, new, stand_ins)
    lighting.switch(scene, new, stand_ins)
    scene.panfusion.history_index = bpy.data.worlds.find(new.name)


def _lit(
    prepared: Prepared,
    plan: lit_room.Plan,
    header: dict[str, str],
    paint: Callable[[Request], Steps[generation.Result]],
) -> Steps[Furnish]:
    sky = lit_room.sky_of(header, prepared.order.start.rotation or 0)
    indoors = plan
    lamps = []
    if plan.is_exterior and sky.is_dark and plan.choice.room is not None:
        indoors = yield from lit_room.plan_indoors(prepared.order.site, plan)
    if not indoors.is_exterior and (yield from in_thread(indoors.meter.is_too_dark, sky)):
        inside = yield from in_thread(lit_room.inside_of, indoors)
        request = prepared.order.request | THUMBNAIL | prepared.layout(inside.distances)
        painted = yield from paint(
            request | {"prompt": json.loads(header["outside"])["inside"][-MAX_PROMPT:]}
        )
        lamps = yield from in_thread(lit_room.lamps_from, indoors, inside, painted.header, sky)
    exposure = yield from in_thread(lit_room.expose, plan, indoors, sky, lamps)
    return lambda new: lit_room.furnish(new, plan, sky, exposure)


def _painted(prepared: Prepared, header: dict[str, str]) -> Steps[Furnish]:
    order = prepared.order
    site = prepared.order.site
    room = prepared.choice.room
    if room is None or site.snapshot is None or not order.let_light_through:
        return lambda new: ""
    fittings = yield from in_thread(
        painted_room.fit, site.snapshot, room, header, order.start.rotation or 0
    )

    def furnish(new: World) -> str:
        painted_room.furnish(new, fittings, site.metres)
        new[world.RECORD][walls.WANTED] = order.project
        return "Its walls let light through" + (
            ", and show the panorama." if order.project else "."
        )

    return furnish


def _show_outside(order: Order, result: generation.Result) -> None:
    """The Outside field shows what was painted, unless it holds the artist's own words."""
    panel = find(bpy.data.scenes, order.scene).panfusion
    if not order.outside and not panel.own_outside():
        panel.outside = panel.derived_outside = result.header["prompt"]


def _apply(prepared: Prepared, result: generation.Result, digest: str, furnish: Furnish) -> str:
    order = prepared.order
    choice = prepared.choice
    site = prepared.order.site
    room = choice.room
    scene = find(bpy.data.scenes, order.scene)
    new = world.create(result.data, digest, result.header, order.settings)
    world.set_picture(new.preview_ensure(), result.thumbnail)
    drop = float(np.median(room.distances[-1])) if room else math.inf
    height = (drop if math.isfinite(drop) else EYE_HEIGHT) / site.metres
    foot = room.eye - (0, 0, height) if room else (*site.viewpoint[:2], 0)
    for name, value in {
        "foot": foot,
        "height": height,
        "radius": DOME_RADIUS / site.metres,
    }.items():
        controls.sockets(new)[name].default_value = value
    new[world.RECORD]["use"] = choice.use.name
    if order.start.rotation is None:
        lighting.carry_over(scene.world, new)
    else:  # an edit keeps the rotation of the world that it edits
        lighting.carry_over(scene.world, new, "rotation")

    chose = ", as ".join(filter(None, [choice.use.value, choice.reason]))
    summary = f"{chose}. {furnish(new)}".strip()
    new[world.RECORD]["summary"] = summary
    is_stand_in = choice.use is Use.PAINT and order.let_light_through
    show_new_world(scene, new, room.objects if room and is_stand_in else frozenset())
    scene.panfusion.seed = order.seed
    if prepared.plan is not None:
        new[world.RECORD]["outside"] = result.header["prompt"]
        _show_outside(order, result)
    return summary


def finish(prepared: Prepared, *, download: bool, can_ask: bool) -> Steps[str]:
    client = yield from backend_choice.backend().connect()

    def paint(request: Request) -> Steps[generation.Result]:
        return send(client, request, download=download, can_ask=can_ask)

    result = yield from paint(prepared.request())
    if prepared.plan is None:
        furnish = yield from _painted(prepared, result.header)
    else:
        furnish = yield from _lit(prepared, prepared.plan, result.header, paint)
    digest = yield from in_thread(lambda: hashlib.sha256(result.data).hexdigest())
    activity.models = yield from in_thread(client.models)
    return _apply(prepared, result, digest, furnish)


def generate(order: Order, count: int, *, download: bool, can_ask: bool) -> Steps[str]:
    """With a count above 1, that many seeds as thumbnails, and no world yet."""
    activity.drafts.clear()
    activity.pictures.clear()
    prepared = yield from prepare(order)
    if count == 1:
        return (yield from finish(prepared, download=download, can_ask=can_ask))
    client = yield from backend_choice.backend().connect()
    for index in range(count):
        draft = replace(prepared, order=prepared.order.with_seed((order.seed + index) % 2**31))
        result = yield from send(
            client, draft.request() | THUMBNAIL, download=download, can_ask=can_ask
        )
        if prepared.plan is not None:
            _show_outside(order, result)
        activity.pictures[f"draft {index}"] = result.thumbnail
        activity.drafts.append(Draft(draft.order.seed, partial(finish, draft)))
    return "Pick one to finish at full size"
