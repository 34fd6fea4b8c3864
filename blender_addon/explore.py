"""Makes a world explorable, a step at a time. The result is a new world, so the old one stays in the history."""

import hashlib
import io
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import bpy
import numpy as np

from . import chosen, order, work
from .link import Problem
from .link.steps import Progress, Steps, aside
from .room import Outside, Room, read_room
from .room.geometry import Snapshot
from .room.snapshot import metres_of
from .scene import controls, lighting, place, world

KEPT = ("foot", "height", "radius")


def _unpack(data: bytes) -> dict[str, tuple[bytes, str]]:
    """Each file, with its digest."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = {name: archive.read(name) for name in ("scene.glb", "texture.exr", "sky.exr")}
    return {name: (file, hashlib.sha256(file).hexdigest()) for name, file in files.items()}


@dataclass(frozen=True)
class _Order:
    scene: int  # its `session_uid`
    source: int  # that of the world
    settings: dict[str, Any]
    request: dict[str, Any]
    snapshot: Snapshot | None
    eye: np.ndarray
    metres: float
    rotation: float


def _room(wanted: _Order) -> Room | None:
    with suppress(Outside):
        return None if wanted.snapshot is None else read_room(wanted.snapshot, wanted.eye)
    return None


def _read(context: Any, option: order.Option, route: dict[str, Any]) -> _Order:
    source = context.scene.world
    sockets, metres = world.with_controls(source), metres_of(context.scene)
    if world.lights_room(source):
        raise Problem("Only a painted room can be made explorable. Set Use to Paint It, and generate again")
    if place.of(source) is not None:
        raise Problem("This world is explorable already. To do it again, apply the original from the history")
    place.check_importer()
    settings, height = world.stored_settings(source), sockets["height"].default_value
    request = route | {
        "task": "explore",
        "outputs": ["mesh"],
        "seed": settings["seed"],
        "quality": settings.get("quality", "default").lower(),
        "model": option("model").strip() or None,
        "camera_height": height * metres,
        "image": world.file_of(world.texture(source).image),
    }
    return _Order(
        scene=context.scene.session_uid,
        source=source.session_uid,
        settings=settings,
        request=request,
        snapshot=order.read_meshes(context, option),
        eye=np.add(sockets["foot"].default_value, (0, 0, height)),
        metres=metres,
        rotation=sockets["rotation"].default_value,
    )


def make_explorable(context: Any, option: order.Option, route: dict[str, Any], *, download: bool) -> Steps[str]:
    wanted = _read(context, option, route)
    yield Progress("Reading the room")
    room = yield from aside(_room, wanted)
    client = yield from chosen.backend().connect()
    layout = work.layout(room.distances, wanted.rotation) if room else {}
    result = yield from work.run(client, wanted.request | layout, download, can_ask=False)
    files = yield from aside(_unpack, result.data)

    scene, source = work.find(bpy.data.scenes, wanted.scene), work.find(bpy.data.worlds, wanted.source)
    meshes = place.read_meshes(files["scene.glb"][0])
    new = world.create(*files["sky.exr"], result.header, wanted.settings)
    new.name = f"Explorable {source.name}"
    world.set_picture(new.preview_ensure(), result.thumbnail)
    lighting.carry_over(source, new, *KEPT)
    controls.sockets(new)["rotation"].default_value = wanted.rotation  # as it was when the room was read
    place.attach(new, meshes, world.packed_image(new.name, *files["texture.exr"]), wanted.metres)
    work.light(scene, new, room.objects if room else frozenset())
    return " ".join(["The world is now a place that the camera can move in.", *result.notes])
