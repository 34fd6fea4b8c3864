"""Carries an order out, a step at a time. The scene changes only at the very end, and all at once."""

import hashlib
import io
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import bpy
import numpy as np
from bpy.types import Scene, World

from . import chosen, lit_room, painted_room
from .activity import activity
from .light import sun
from .link import NeedsDownload, Problem, generation
from .link.client import Client
from .link.steps import Progress, Steps, aside
from .order import Order
from .room import EYE_HEIGHT
from .room.site import Choice, Use, choose
from .scene import controls, lighting, stand_in, walls, world

MAX_PROMPT = 2000  # characters, as the backend has it
THUMBNAIL = 256  # pixels wide
SMALL = {"size": THUMBNAIL, "detail": 0, "upscaler": "plain", "repair": False}
WORDS = ("prompt", "negative_prompt", "seed", "quality", "model")  # the part of a request that the inside shares

Request = dict[str, Any]
Furnish = Callable[[World], str]  # completes a new world, and says what that changes in the scene


def layout(distances: np.ndarray, rotation: float | None = None) -> dict[str, bytes]:
    """As a part of a request, in the axes of a world that is turned by `rotation`."""
    turn = round((rotation or 0) / math.pi * len(distances))
    np.save(stream := io.BytesIO(), np.roll(distances, turn, 1))
    return {"layout": stream.getvalue()}


@dataclass(frozen=True)
class Ready:
    """An order whose room has been read."""

    order: Order
    choice: Choice
    plan: lit_room.Plan | None  # for a room that is lit

    def steered(self, distances: np.ndarray, rotation: float | None = None) -> Request:
        return layout(distances, rotation) | {"layout_strength": round(self.order.settings["layout_strength"], 3)}

    def request(self) -> Request:
        order, room = self.order, self.choice.room
        if self.plan is not None:
            offered = sun.offer(self.plan.sun_places, order.settings["seed"])
            turned = [((yaw + math.degrees(order.rotation or 0)) % 360, pitch) for yaw, pitch in offered]
            places = [order.kept_sun] if order.kept_sun else turned
            return order.request | {"outside": order.settings["outside"], "sun_places": places}
        return order.request | (self.steered(room.distances, order.rotation) if room else {})


def prepare(order: Order) -> Steps[Ready]:
    yield Progress("Reading the room")
    choice = yield from aside(choose, order.site, order.use)
    plan = None if choice.stage is None else (yield from lit_room.plan(order.site, choice, choice.stage))
    return Ready(order, choice, plan)


def run(client: Client, request: Request, download: bool, can_ask: bool) -> Steps[generation.Result]:
    if download and client.address.is_loopback and not bpy.app.online_access:
        raise Problem("Downloading needs Allow Online Access, in Preferences > System")
    try:
        return (yield from generation.generate(client, request | {"download": download}))
    except NeedsDownload as need:
        if can_ask:
            raise
        activity.models = yield from aside(client.models)
        if request["model"] or any(one["default"] and one["installed"] for one in activity.models):
            raise Problem(f"{need}. Pass download=True to allow that") from need
        print(f"PanFusion: using the starter model. Pass download=True for a photographic one. {need}.")
        return (yield from generation.generate(client, request | {"download": False, "model": "starter"}))


def find(blocks: Any, session_uid: int) -> Any:
    if (found := next((one for one in blocks if one.session_uid == session_uid), None)) is None:
        raise Problem("The scene or its world was deleted while PanFusion was at work")
    return found


def light(scene: Scene, new: World, stand_ins: frozenset[int]) -> None:
    """Give the scene a world that has just been made."""
    stand_in.note_room(scene, new, stand_ins)
    lighting.switch(scene, new, stand_ins)
    scene.panfusion.history_index = bpy.data.worlds.find(new.name)


def _lit(
    ready: Ready, plan: lit_room.Plan, header: dict[str, str], paint: Callable[[Request], Steps[generation.Result]]
) -> Steps[Furnish]:
    sky = lit_room.sky_of(header, ready.order.rotation or 0)
    indoors = plan
    lamps = []
    if plan.is_exterior and sky.is_dark and plan.choice.room is not None:
        indoors = yield from lit_room.plan_indoors(ready.order.site, plan)
    if not indoors.is_exterior and (yield from aside(indoors.meter.is_too_dark, sky)):
        inside = yield from aside(lit_room.inside_of, indoors)
        request = {name: ready.order.request[name] for name in WORDS} | SMALL | ready.steered(inside.distances)
        painted = yield from paint(request | {"prompt": json.loads(header["outside"])["inside"][-MAX_PROMPT:]})
        lamps = yield from aside(lit_room.lamps_from, indoors, inside, painted.header, sky)
    exposure = yield from aside(lit_room.expose, plan, indoors, sky, lamps)
    return lambda new: lit_room.furnish(new, plan, sky, exposure)


def _painted(ready: Ready, header: dict[str, str]) -> Steps[Furnish]:
    order, site, room = ready.order, ready.order.site, ready.choice.room
    if room is None or site.snapshot is None or not order.let_light_through:
        return lambda new: ""
    fittings = yield from aside(painted_room.fit, site.snapshot, room, header, order.rotation or 0)

    def furnish(new: World) -> str:
        painted_room.furnish(new, fittings, site.metres)
        new[world.RECORD][walls.WANTED] = order.project
        return "Its walls let light through" + (", and show the panorama." if order.project else ".")

    return furnish


def _apply(ready: Ready, result: generation.Result, digest: str, furnish: Furnish) -> str:
    order, choice, site = ready.order, ready.choice, ready.order.site
    room, scene = choice.room, find(bpy.data.scenes, order.scene)
    new = world.create(result.data, digest, result.header, order.settings)
    world.set_picture(new.preview_ensure(), result.thumbnail)
    drop = float(np.median(room.distances[-1])) if room else math.inf
    height = (drop if math.isfinite(drop) else EYE_HEIGHT) / site.metres
    foot = room.eye - (0, 0, height) if room else (*site.viewpoint[:2], 0)
    for name, value in {"foot": foot, "height": height, "radius": 30 / site.metres}.items():
        controls.sockets(new)[name].default_value = value
    new[world.RECORD]["use"] = choice.use.name
    lighting.carry_over(scene.world, new, *([] if order.rotation is None else ["rotation"]))

    chose = ", as ".join(filter(None, [choice.use.value, choice.reason]))
    summary = f"{chose}. {furnish(new)}".strip()
    new[world.RECORD]["summary"] = summary
    is_stand_in = choice.use is Use.PAINT and order.let_light_through
    light(scene, new, room.objects if room and is_stand_in else frozenset())
    scene.panfusion.seed = order.settings["seed"]
    if ready.plan is not None:
        new[world.RECORD]["outside"] = result.header["prompt"]
        if not order.settings["outside"] and not scene.panfusion.own_outside():
            scene.panfusion.outside = scene.panfusion.derived_outside = result.header["prompt"]
    return summary


def finish(ready: Ready, *, download: bool, can_ask: bool) -> Steps[str]:
    client = yield from chosen.backend().connect()

    def paint(request: Request) -> Steps[generation.Result]:
        return run(client, request, download, can_ask)

    result = yield from paint(ready.request())
    if ready.plan is None:
        furnish = yield from _painted(ready, result.header)
    else:
        furnish = yield from _lit(ready, ready.plan, result.header, paint)
    digest = yield from aside(lambda: hashlib.sha256(result.data).hexdigest())
    activity.models = yield from aside(client.models)
    return _apply(ready, result, digest, furnish)


def generate(order: Order, count: int, *, download: bool, can_ask: bool) -> Steps[str]:
    """With a count above 1, that many seeds as thumbnails, and no world yet."""
    activity.drafts.clear()
    activity.pictures.clear()
    ready = yield from prepare(order)
    if count == 1:
        return (yield from finish(ready, download=download, can_ask=can_ask))
    client = yield from chosen.backend().connect()
    for index in range(count):
        draft = replace(ready, order=ready.order.with_seed((order.settings["seed"] + index) % 2**31))
        result = yield from run(client, draft.request() | SMALL, download, can_ask)
        activity.pictures[f"draft {index}"] = result.thumbnail
        activity.drafts.append(draft)
    return "Pick one to finish at full size"
