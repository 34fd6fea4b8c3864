"""Carries an order out, a step at a time. The scene changes only at the very end, and all at once."""

import hashlib
import io
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import bpy
import numpy as np

from . import chosen
from .activity import activity
from .link import NeedsDownload, Problem, generation
from .link.client import Client
from .link.steps import Progress, Steps, aside
from .order import Order
from .room import EYE_HEIGHT, Outside, Room, read_room
from .scene import controls, lighting, world

THUMBNAIL = 256  # pixels wide


@dataclass(frozen=True)
class Ready:
    """An order whose room has been read."""

    order: Order
    room: Room | None
    note: str

    def layout(self) -> dict[str, bytes]:
        if self.room is None:
            return {}
        turn = round((self.order.rotation or 0) / math.pi * len(self.room.distances))
        np.save(stream := io.BytesIO(), np.roll(self.room.distances, turn, 1))
        return {"layout": stream.getvalue()}

    def request(self) -> dict[str, Any]:
        strength = {"layout_strength": round(self.order.settings["layout_strength"], 3)} if self.room else {}
        return self.order.request | self.layout() | strength


def prepare(order: Order) -> Steps[Ready]:
    room, note = None, "No room: made from the prompt alone"
    if order.snapshot is not None:
        yield Progress("Reading the room")
        try:
            room = yield from aside(partial(read_room, order.snapshot, order.viewpoint, stand=order.stand))
        except Outside as outside:  # as it may well be, in a landscape with a house
            note = f"{outside}, so the world is from the prompt alone. Move it inside to fit the room"
    return Ready(replace(order, snapshot=None), room, "Fitted to the room" if room else note)


def run(client: Client, request: dict[str, Any], download: bool, can_ask: bool) -> Steps[generation.Result]:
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


def light(scene: Any, new: Any, stand_ins: frozenset[int]) -> None:
    """Give the scene a world that has just been made."""
    new[world.RECORD]["room"] = [one.name for one in bpy.data.objects if one.session_uid in stand_ins]
    lighting.switch(scene, new, stand_ins)
    scene.panfusion.history_index = bpy.data.worlds.find(new.name)


def _apply(ready: Ready, result: generation.Result, digest: str) -> None:
    order, room, scene = ready.order, ready.room, find(bpy.data.scenes, ready.order.scene)
    new = world.create(result.data, digest, result.header, order.settings)
    world.set_picture(new.preview_ensure(), result.thumbnail)
    drop = float(np.median(room.distances[-1])) if room else math.inf
    height = (drop if math.isfinite(drop) else EYE_HEIGHT) / order.metres
    foot = room.eye - (0, 0, height) if room else (*order.viewpoint[:2], 0)
    for name, value in {"foot": foot, "height": height, "radius": 30 / order.metres}.items():
        controls.sockets(new)[name].default_value = value
    lighting.carry_over(scene.world, new, *([] if order.rotation is None else ["rotation"]))
    light(scene, new, room.objects if room and order.let_light_through else frozenset())
    scene.panfusion.seed = order.settings["seed"]


def finish(ready: Ready, *, download: bool, can_ask: bool) -> Steps[str]:
    client = yield from chosen.backend().connect()
    result = yield from run(client, ready.request(), download, can_ask)
    digest = yield from aside(lambda: hashlib.sha256(result.data).hexdigest())
    activity.models = yield from aside(client.models)
    _apply(ready, result, digest)
    return ready.note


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
        small = draft.request() | {"size": THUMBNAIL, "detail": 0, "upscaler": "plain", "repair": False}
        result = yield from run(client, small, download, can_ask)
        activity.pictures[f"draft {index}"] = result.thumbnail
        activity.drafts.append(draft)
    return "Pick one to finish at full size"


def show_room(order: Order) -> Steps[str]:
    """The distance map: near is light, and openings are blue."""
    ready = yield from prepare(order)
    if ready.room is None:
        return ready.note.replace("made from", "it would be from")
    distances = ready.room.distances
    logs = np.log(distances[np.isfinite(distances)])
    shade = 245 - 215 * (np.log(distances) - logs.min()).clip(max=np.ptp(logs)) / max(np.ptp(logs), 1e-6)
    activity.pictures["room"] = np.where(np.isfinite(distances)[..., None], shade[..., None], (70, 130, 220)).astype(
        "u1"
    )
    return f"From {np.exp(logs.min()):.1f} to {np.exp(logs.max()):.1f} m away"
