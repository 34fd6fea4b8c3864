"""Makes a world explorable, a step at a time.

The result is a new world, so the old one stays in the history.
"""

import hashlib
import io
import zipfile
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import bpy
import numpy as np
from bpy.types import Context

from ..link import Problem
from ..link.schema import Request
from ..link.steps import Progress, Steps, in_thread
from ..room import Outside, Room, read_room
from ..room.geometry import Snapshot
from ..room.snapshot import metres_of
from ..scene import controls, lighting, place, world
from ..settings import Options
from . import backend_choice, generate, order
from .requests import layout_file, send

KEPT = ("foot", "height", "radius")


class _File(NamedTuple):
    data: bytes
    digest: str


def _unpack(data: bytes) -> dict[str, _File]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = {name: archive.read(name) for name in ("scene.glb", "texture.exr", "sky.exr")}
    return {name: _File(file, hashlib.sha256(file).hexdigest()) for name, file in files.items()}


@dataclass(frozen=True)
class _Order:
    scene: int  # its `session_uid`
    source: int  # that of the world
    settings: world.Settings
    request: Request
    snapshot: Snapshot | None
    eye: np.ndarray
    metres: float
    rotation: float


def _room(wanted: _Order) -> Room | None:
    with suppress(Outside):
        return None if wanted.snapshot is None else read_room(wanted.snapshot, wanted.eye)
    return None


def _read(context: Context, options: Options) -> _Order:
    source = context.scene.world
    sockets = world.controls_of(source)
    metres = metres_of(context.scene)
    if world.lights_room(source):
        raise Problem(
            "Only a painted room can be made explorable. Set Use to Paint It, and generate again"
        )
    if place.of(source) is not None:
        raise Problem(
            "This world is explorable already. To do it again, apply the original from the history"
        )
    place.check_importer()
    settings = world.stored_settings(source)
    height = sockets["height"].default_value
    request = Request(
        task="explore",
        image=world.file_of(world.texture(source).image),
        outputs=["mesh"],
        seed=source[world.RECORD]["seed"],
        quality=str(settings.get("quality", "default")).lower(),
        camera_height=height * metres,
        step_length=round(options.step_length, 4),
        step_count=options.step_count,
        directions=[
            360 * turn / options.direction_count for turn in range(options.direction_count)
        ],
    )
    if options.model.strip():
        request["model"] = options.model.strip()
    return _Order(
        scene=context.scene.session_uid,
        source=source.session_uid,
        settings=settings,
        request=request,
        snapshot=order.read_meshes(context, options),
        eye=np.add(sockets["foot"].default_value, (0, 0, height)),
        metres=metres,
        rotation=sockets["rotation"].default_value,
    )


def make_explorable(context: Context, options: Options, *, download: bool) -> Steps[str]:
    wanted = _read(context, options)
    yield Progress("Reading the room")
    room = yield from in_thread(_room, wanted)
    client = yield from backend_choice.backend().connect()
    layout = Request(layout=layout_file(room.distances, wanted.rotation)) if room else Request()
    result = yield from send(client, wanted.request | layout, download=download, can_ask=False)
    files = yield from in_thread(_unpack, result.data)

    scene = generate.find(bpy.data.scenes, wanted.scene)
    source = generate.find(bpy.data.worlds, wanted.source)
    meshes = place.read_meshes(files["scene.glb"].data)
    new = world.create(*files["sky.exr"], result.header, wanted.settings)
    new.name = f"Explorable {source.name}"
    world.set_picture(new.preview_ensure(), result.thumbnail)
    lighting.carry_over(source, new, *KEPT)
    # As it was when the room was read.
    controls.sockets(new)["rotation"].default_value = wanted.rotation
    place.attach(new, meshes, world.packed_image(new.name, *files["texture.exr"]), wanted.metres)
    generate.show_new_world(scene, new, room.objects if room else frozenset())
    return " ".join(["The world is now a place that the camera can move in.", *result.notes])
