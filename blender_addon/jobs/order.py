"""Reads all that a generation needs from the scene, in one go.

It holds no reference to Blender's data: an undo may come before the result does, and would leave
that dangling.
"""

import math
import secrets
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import bpy
import numpy as np
from bpy.types import ID, Context, Image, Object, World, bpy_prop_collection

from .. import settings
from ..light.site import Site
from ..link import Problem
from ..link.schema import Request
from ..room import rays
from ..room.geometry import Snapshot
from ..room.shot import copy_shot
from ..room.snapshot import copy_scene, metres_of
from ..scene import controls, place, stand_in, walls, world
from ..settings import Options

MASK_HEIGHT = 512
MAX_MASK_WIDTH = 4096
PAINTED = 0.6  # how white a mask is where it counts; the guide picture under the strokes is darker


@dataclass(frozen=True)
class Start:
    """What to start from."""

    request: Request  # its part of the request
    rotation: float | None = None  # of the world that it edits
    sun: tuple[float, float] | None = None  # the yaw and the pitch of that world's sun


@dataclass(frozen=True)
class Order:
    scene: int  # its `session_uid`
    settings: world.Settings
    request: Request  # the prompt, the seed and the options
    start: Start
    site: Site
    use: str  # AUTO, LIGHT or PAINT
    outside: str
    layout_strength: float
    let_light_through: bool
    project: bool  # a painted room onto its walls, unless the artist turned that off for the last

    @property
    def seed(self) -> int:
        return self.request["seed"]

    def with_seed(self, seed: int) -> "Order":
        return replace(
            self, settings=self.settings | {"seed": seed}, request=self.request | {"seed": seed}
        )


class _Frame(NamedTuple):
    """What the scene's camera sees."""

    axes: np.ndarray  # its right, up and forward, as rows
    half_size: np.ndarray  # its half width and half height at a distance of 1


def _named(value: ID | str | None, among: bpy_prop_collection, what: str) -> ID:
    """The panel gives a data-block, and a script its name."""
    found = among.get(value) if isinstance(value, str) else value
    if found is None:
        raise Problem(f"There is no {what} named '{value}'" if value else f"Choose the {what}")
    return found


def _camera(context: Context, purpose: str) -> Object:
    if context.scene.camera is None:
        raise Problem(f"The scene has no camera. Add one, {purpose}")
    return context.scene.camera.evaluated_get(context.evaluated_depsgraph_get())


def _frame(context: Context, purpose: str) -> _Frame:
    camera = _camera(context, purpose)
    if camera.type != "CAMERA" or camera.data.type != "PERSP":
        raise Problem("The scene's camera must be a perspective one")
    corners = np.array(camera.data.view_frame(scene=context.scene))
    axes = np.array(camera.matrix_world.to_3x3().normalized()).T * [[1], [1], [-1]]
    return _Frame(axes, np.ptp(corners[:, :2], axis=0) / 2 / -corners[0, 2])


def _mask(context: Context, image: Image | None, rotation: float) -> bytes:
    """As a PGM file. With no image, it marks what the camera sees."""
    if image is None:
        frame = _frame(context, "or paint a mask")
        local = rays.directions(MASK_HEIGHT // 2) @ frame.axes.T
        seen = (np.abs(local[..., :2]) < local[..., 2:] * frame.half_size).all(-1)
        marked = np.roll(seen, round(rotation / math.pi * len(seen)), 1)
    else:
        if not image.size[0] or image.size[0] > MAX_MASK_WIDTH:
            raise Problem(
                f"The mask '{image.name}' must be a picture up to {MAX_MASK_WIDTH} pixels wide"
            )
        pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
        image.pixels.foreach_get(pixels.ravel())
        marked = (pixels[::-1, :, 0] > PAINTED) & (pixels[::-1, :, -1] > 0.5)
    return f"P5 {marked.shape[1]} {len(marked)} 255\n".encode() + (marked * np.uint8(255)).tobytes()


def _from_photo(context: Context, options: Options) -> Start:
    photo = _named(options.photo, bpy.data.images, "photo")
    frame = _frame(context, "and aim it as the photo was taken")
    x, y, z = frame.axes[2]
    request = Request(
        photo=world.file_of(photo),
        fov=math.degrees(2 * math.atan(frame.half_size[0])),
        yaw=-math.degrees(math.atan2(y, x)),
        pitch=math.degrees(math.asin(max(-1, min(1, z)))),
    )
    return Start(request)


def _sun_of(source: World) -> tuple[float, float] | None:
    """A lit room keeps its sun through an edit."""
    light = (
        world.light(source) if world.lights_room(source) and source[world.RECORD]["sun"] else None
    )
    if light is None:
        return None
    x, y, z = light["direction"]
    return -math.degrees(math.atan2(y, x)), math.degrees(math.asin(z))


def _start(context: Context, options: Options) -> Start:
    if options.mode == "NEW":
        return Start(Request())
    if options.mode == "PHOTO":
        return _from_photo(context, options)
    source = context.scene.world
    if place.of(source) is not None:
        raise Problem(
            "An explorable world's picture is only its sky. "
            "Apply the original from the history first"
        )
    turn = controls.sockets(source).get("rotation")
    rotation = turn.default_value if turn else 0
    request = Request(image=world.file_of(world.texture(source).image))
    if options.mode == "VARY":
        request["strength"] = round(options.strength, 3)
    else:
        mask = _named(options.mask, bpy.data.images, "mask") if options.mask else None
        request["mask"] = _mask(context, mask, rotation)
    return Start(request, rotation, _sun_of(source))


def read_meshes(context: Context, options: Options) -> Snapshot | None:
    stand_in.recall()
    room = options.room
    chosen = None
    if room == "SELECTED":
        chosen = list(context.view_layer.objects.selected)
    elif room == "COLLECTION":
        chosen = list(
            _named(options.collection, bpy.data.collections, "room collection").all_objects
        )
    return None if room == "NONE" else copy_scene(context.evaluated_depsgraph_get(), chosen)


def read_site(context: Context, options: Options) -> Site:
    viewpoint = options.viewpoint
    depsgraph = context.evaluated_depsgraph_get()
    if viewpoint == "CURSOR" or options.room == "NONE":
        eye = context.scene.cursor.location
    elif viewpoint == "OBJECT":
        thing = _named(options.viewpoint_object, bpy.data.objects, "viewpoint object")
        eye = thing.evaluated_get(depsgraph).matrix_world.translation
    else:
        eye = _camera(context, "or see the room from the 3D cursor").matrix_world.translation
    return Site(
        snapshot=read_meshes(context, options),
        viewpoint=np.array(eye),
        is_cursor=viewpoint == "CURSOR",
        shot=copy_shot(depsgraph),
        metres=metres_of(context.scene),
    )


def _use(context: Context, options: Options) -> str:
    """Automatic treats an edit as the world that it edits was treated.

    A photo is of the place itself.
    """
    if options.room_use != "AUTO" or options.mode == "NEW":
        return options.room_use
    return (
        "LIGHT" if options.mode != "PHOTO" and world.lights_room(context.scene.world) else "PAINT"
    )


def sent_options(options: Options) -> Request:
    """Those that differ from their defaults, as the backend spells them."""
    sent = {}
    for name in settings.SENT:
        described = settings.SceneSettings.bl_rna.properties[name]
        value = getattr(options, name)
        if described.type == "STRING":
            value = value.strip()
        elif described.type == "FLOAT":
            value = round(value, 3)  # Blender holds 0.6 as a little more
        if value != described.default:
            sent[name] = value.lower() if described.type == "ENUM" else value
    return cast(Request, sent)


def read(context: Context, options: Options, *, new_seed: bool) -> Order:
    if not options.prompt.strip():
        raise Problem("The prompt is empty. Describe the place, such as 'a sunlit loft'")
    seed = secrets.randbelow(2**31 - 16) if new_seed else options.seed
    style = next(words for name, _, words, _ in settings.STYLES if name == options.style)
    prompt = f"{options.prompt}, {style}" if style else options.prompt
    last = context.scene.world
    return Order(
        scene=context.scene.session_uid,
        settings={name: getattr(options, name) for name in settings.STORED} | {"seed": seed},
        request=Request(prompt=prompt, seed=seed) | sent_options(options),
        start=_start(context, options),
        site=read_site(context, options),
        use=_use(context, options),
        outside=options.outside,
        layout_strength=round(options.layout_strength, 3),
        let_light_through=options.let_light_through,
        project=not world.is_generated(last) or bool(last[world.RECORD].get(walls.WANTED, True)),
    )
