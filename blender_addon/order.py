"""Reads all that a generation needs from the scene, in one go.

It holds no reference to Blender's data: an undo may come before the result does, and would leave that dangling.
"""

import math
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import bpy
import numpy as np

from . import settings
from .link import Problem
from .room import rays
from .room.geometry import Snapshot
from .room.shot import copy_shot
from .room.site import Site
from .room.snapshot import copy_scene, metres_of
from .scene import controls, place, stand_in, walls, world

MASK_HEIGHT = 512
PAINTED = 0.6  # how white a mask is where it counts; the guide picture under the strokes is darker

Option = Callable[[str], Any]  # a script's argument, or else the panel's setting


@dataclass(frozen=True)
class Order:
    scene: int  # its `session_uid`
    settings: dict[str, Any]  # those that a world remembers
    request: dict[str, Any]
    site: Site
    use: str  # AUTO, LIGHT or PAINT
    let_light_through: bool
    project: bool  # a painted room onto its walls, unless the artist turned that off for the last
    rotation: float | None  # of the world that it edits
    kept_sun: tuple[float, float] | None  # the yaw and the pitch of that world's sun

    def with_seed(self, seed: int) -> "Order":
        return replace(self, settings=self.settings | {"seed": seed}, request=self.request | {"seed": seed})


def _named(value: Any, among: Any, what: str) -> Any:
    if (found := among.get(value) if isinstance(value, str) else value) is None:
        raise Problem(f"There is no {what} named '{value}'" if value else f"Choose the {what}")
    return found


def _camera(context: Any, purpose: str) -> Any:
    if context.scene.camera is None:
        raise Problem(f"The scene has no camera. Add one, {purpose}")
    return context.scene.camera.evaluated_get(context.evaluated_depsgraph_get())


def _frame(context: Any, purpose: str) -> tuple[np.ndarray, np.ndarray]:
    """The camera's right, up and forward as rows, and its half width and half height at a distance of 1."""
    camera = _camera(context, purpose)
    if camera.type != "CAMERA" or camera.data.type != "PERSP":
        raise Problem("The scene's camera must be a perspective one")
    corners = np.array(camera.data.view_frame(scene=context.scene))
    axes = np.array(camera.matrix_world.to_3x3().normalized()).T * [[1], [1], [-1]]
    return axes, np.ptp(corners[:, :2], axis=0) / 2 / -corners[0, 2]


def _mask(context: Any, image: Any, rotation: float) -> bytes:
    """As a PGM file. With no image, it marks what the camera sees."""
    if image is None:
        axes, half = _frame(context, "or paint a mask")
        local = rays.directions(MASK_HEIGHT // 2) @ axes.T
        seen = (np.abs(local[..., :2]) < local[..., 2:] * half).all(-1)
        marked = np.roll(seen, round(rotation / math.pi * len(seen)), 1)
    else:
        if not image.size[0] or image.size[0] > 4096:
            raise Problem(f"The mask '{image.name}' must be a picture up to 4096 pixels wide")
        pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
        image.pixels.foreach_get(pixels.ravel())
        marked = (pixels[::-1, :, 0] > PAINTED) & (pixels[::-1, :, -1] > 0.5)
    return f"P5 {marked.shape[1]} {len(marked)} 255\n".encode() + (marked * np.uint8(255)).tobytes()


def _start(context: Any, option: Option) -> tuple[dict[str, Any], float | None]:
    """The part of a request that says what to start from, and the rotation of the world that it edits."""
    if (mode := option("mode")) == "NEW":
        return {}, None
    if mode == "PHOTO":
        photo = _named(option("photo"), bpy.data.images, "photo")
        axes, half = _frame(context, "and aim it as the photo was taken")
        x, y, z = axes[2]
        angles = {"fov": 2 * math.atan(half[0]), "yaw": -math.atan2(y, x), "pitch": math.asin(max(-1, min(1, z)))}
        return {"photo": world.file_of(photo)} | {name: math.degrees(angle) for name, angle in angles.items()}, None
    if place.of(context.scene.world) is not None:
        raise Problem("An explorable world's picture is only its sky. Apply the original from the history first")
    turn = controls.sockets(context.scene.world).get("rotation")
    request, rotation = (
        {"image": world.file_of(world.texture(context.scene.world).image)},
        turn.default_value if turn else 0,
    )
    if mode == "VARY":
        return request | {"strength": round(option("strength"), 3)}, rotation
    mask = _named(option("mask"), bpy.data.images, "mask") if option("mask") else None
    return request | {"mask": _mask(context, mask, rotation)}, rotation


def read_meshes(context: Any, option: Option) -> Snapshot | None:
    stand_in.recall()
    room, chosen = option("room"), None
    if room == "SELECTED":
        chosen = list(context.view_layer.objects.selected)
    elif room == "COLLECTION":
        chosen = list(_named(option("collection"), bpy.data.collections, "room collection").all_objects)
    return None if room == "NONE" else copy_scene(context.evaluated_depsgraph_get(), chosen)


def read_site(context: Any, option: Option) -> Site:
    viewpoint, depsgraph = option("viewpoint"), context.evaluated_depsgraph_get()
    if viewpoint == "CURSOR" or option("room") == "NONE":
        eye = context.scene.cursor.location
    elif viewpoint == "OBJECT":
        thing = _named(option("viewpoint_object"), bpy.data.objects, "viewpoint object")
        eye = thing.evaluated_get(depsgraph).matrix_world.translation
    else:
        eye = _camera(context, "or see the room from the 3D cursor").matrix_world.translation
    return Site(
        snapshot=read_meshes(context, option),
        viewpoint=np.array(eye),
        is_cursor=viewpoint == "CURSOR",
        shot=copy_shot(depsgraph),
        metres=metres_of(context.scene),
    )


def _use(context: Any, option: Option) -> str:
    """Automatic treats an edit as the world that it edits was treated. A photo is of the place itself."""
    if option("room_use") != "AUTO" or option("mode") == "NEW":
        return option("room_use")
    return "LIGHT" if option("mode") != "PHOTO" and world.lights_room(context.scene.world) else "PAINT"


def _kept_sun(context: Any, option: Option) -> tuple[float, float] | None:
    source = context.scene.world
    if option("mode") not in ("VARY", "REPAINT") or not world.lights_room(source):
        return None
    if not source[world.RECORD]["sun"] or (light := world.light(source)) is None:
        return None
    x, y, z = light["direction"]
    return -math.degrees(math.atan2(y, x)), math.degrees(math.asin(z))


def read(context: Any, option: Option, *, new_seed: bool) -> Order:
    stored: dict[str, Any] = {name: option(name) for name in settings.STORED} | (
        {"seed": secrets.randbelow(2**31 - 16)} if new_seed else {}
    )
    if not stored["prompt"].strip():
        raise Problem("The prompt is empty. Describe the place, such as 'a sunlit loft'")
    style = next(words for name, _, words, _ in settings.STYLES if name == stored["style"])
    request = {
        "prompt": ", ".join(filter(None, [stored["prompt"], style])),
        "negative_prompt": stored["negative_prompt"],
        "seed": stored["seed"],
        "size": stored["size"] or None,
        "quality": stored["quality"].lower(),
        "model": stored["model"].strip() or None,
        "detail": round(stored["detail"], 3),
    }
    start, rotation = _start(context, option)
    last = context.scene.world
    return Order(
        scene=context.scene.session_uid,
        settings=stored,
        request=request | start,
        site=read_site(context, option),
        use=_use(context, option),
        let_light_through=option("let_light_through"),
        project=not world.is_generated(last) or bool(last[world.RECORD].get(walls.WANTED, True)),
        rotation=rotation,
        kept_sun=_kept_sun(context, option),
    )
