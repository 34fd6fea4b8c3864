"""Makes a panorama the scene's world. The worlds that were made so are the file's history."""

import json
import math
import time
from pathlib import Path
from typing import TypedDict

import bpy
import numpy as np
from bpy.types import Image, ImagePreview, Node, NodeSocket, Scene, World

from ..link import Problem
from . import controls
from .nodes import Graph, empty_tree

# Linear Rec.709 in Blender's own colour configuration, and in the ACES and AgX ones.
_LINEAR_709 = (
    "Linear Rec.709",
    "Linear Rec.709 (sRGB)",
    "Utility - Linear - sRGB",
    "Linear BT.709",
    "lin_rec709",
)
_MIST = ("use_mist", "intensity", "start", "depth", "height", "falloff")
# A sun's mean radiance: its peak is higher, and the artist may raise the exposure.
_HALF_SAFE = 65_504 / 4
ENDLESS = 1e30  # only in Cycles is a ray that reaches the world longer than this
RECORD = "panfusion"
NO_CONTROLS = (
    "This world lacks PanFusion's node groups, which hold the controls. "
    "Generate it again to adjust it"
)

Settings = dict[str, str | int | float]  # those of the panel that a world remembers


class MainLight(TypedDict):
    """`panfusion:light` in a result's header."""

    direction: list[float]
    colour: list[float]
    strength: float
    angle: float
    reach: float
    floor: float


def packed_image(name: str, exr: bytes, digest: str) -> Image:
    """Blender decodes it only when it is first shown."""
    image = bpy.data.images.new(name, 1, 1, float_buffer=True)
    spaces = image.colorspace_settings.bl_rna.properties["name"].enum_items.keys()
    if linear := next((space for space in _LINEAR_709 if space in spaces), None):
        image.colorspace_settings.name = linear
    image.pack(data=exr, data_len=len(exr))
    image.filepath_raw = f"//textures/panfusion_{digest[:12]}.exr"  # where Unpack puts it
    image.source = "FILE"
    return image


def set_picture(preview: ImagePreview, picture: np.ndarray) -> None:
    """Fill a preview from (height, width, 3) uint8."""
    for kind, step in (("image", 1), ("icon", max(1, picture.shape[1] // 32))):
        pixels = np.dstack([picture, np.full(picture.shape[:2], 255, np.uint8)])[::-step, ::step]
        setattr(preview, f"{kind}_size", pixels.shape[1::-1])
        getattr(preview, f"{kind}_pixels").foreach_set(
            np.ascontiguousarray(pixels).view(np.int32).ravel()
        )


def _solid_angle(radius: float) -> float:
    return 2 * math.pi * (1 - math.cos(radius))


def create(exr: bytes, digest: str, header: dict[str, str], settings: Settings) -> World:
    """A new world with the panorama packed into it.

    `settings` are the panel's, to be used again.
    """
    name = " ".join(str(settings.get("prompt", "Panorama")).split())[:48]
    world = bpy.data.worlds.new(name)
    g = Graph(empty_tree(world))
    *_, grade = controls.sample(g, g("TexCoord"), packed_image(name, exr, digest))
    g.node("OutputWorld", g("Background", grade.outputs[0]))
    world.use_fake_user = True
    world[RECORD] = {
        "format": 3,
        "made": time.time(),
        "prompt": settings.get("prompt", ""),
        "seed": settings.get("seed", 0),
        "settings": json.dumps(settings),
        **{key: header.get(key, "") for key in ("model", "licence", "light")},
    }
    if found := light(world):
        sockets = controls.sockets(world)
        sockets["sun"].default_value = found["direction"]
        sockets["sun_reach"].default_value = math.cos(math.radians(found["reach"]))
        sockets["sun_floor"].default_value = found["floor"]
        if found["strength"] / _solid_angle(math.radians(found["angle"]) / 2) > _HALF_SAFE:
            radiance = found["strength"] / _solid_angle(controls.DISC)
            sockets["eevee_sun"].default_value = np.multiply(found["colour"], radiance)
            use_eevee_colour(world)
    return world


def is_generated(world: World | None) -> bool:
    return world is not None and RECORD in world


def lights_room(world: bpy.types.World | None) -> bool:
    """Whether it is the outside of a room or a building whose walls are solid."""
    return (
        world is not None
        and is_generated(world)
        and world[RECORD].get("use") in ("LIGHT", "EXTERIOR")
    )


def use_eevee_colour(world: World) -> None:
    """Have EEVEE take the Grade group's second output, in a world that `create` has just made.

    Both engines keep the one Background node, so its Strength counts for both. A second world
    output would need a driver for that, which Blender reports as a dependency cycle.
    """
    for_cycles, for_eevee = controls.sockets(world)["gain"].node.outputs
    if for_eevee.is_linked:
        return
    g = Graph(world.node_tree)
    background_colour = for_cycles.links[0].to_socket
    is_cycles = g.math("GREATER_THAN", g.light_path("Ray Length"), ENDLESS)
    g.tree.links.new(g.mix(is_cycles, for_eevee, for_cycles), background_colour)


def light(world: World) -> MainLight | None:
    return json.loads(world[RECORD].get("light") or "null")


def stored_settings(world: World) -> Settings:
    record = world[RECORD]
    return {"prompt": record["prompt"], "seed": record["seed"]} | json.loads(
        record.get("settings", "{}")
    )


def texture(world: World | None) -> Node:
    """The node that holds a world's panorama, whoever made the world."""
    nodes = world.node_tree.nodes if world and world.node_tree else ()
    if node := next(
        (node for node in nodes if node.type == "TEX_ENVIRONMENT" and node.image), None
    ):
        return node
    raise Problem(
        "The world has no panorama. Generate one first, or give it an Environment Texture"
    )


def file_of(image: Image) -> bytes:
    if image.is_dirty or image.source != "FILE":
        raise Problem(f"The image '{image.name}' is not a saved file. Save it first")
    try:
        return (
            image.packed_file.data
            if image.packed_file
            else Path(image.filepath_from_user()).read_bytes()
        )
    except OSError as error:
        raise Problem(
            f"The image '{image.name}' cannot be read: {error.strerror}. Find its file again"
        ) from error


def controls_of(world: World | None) -> dict[str, NodeSocket]:
    """A generated world's controls, to be changed."""
    if world is None or not is_generated(world):
        raise Problem(
            "The scene's world was not generated here. Generate one, or apply one from the history"
        )
    if world.library:
        raise Problem("The world is linked from another file. Make it local first")
    if not controls.sockets(world):
        raise Problem(NO_CONTROLS)
    return controls.sockets(world)


def show(scene: Scene, world: World) -> None:
    """Give the scene this world. The old one stays in the file."""
    if (old := scene.world) is not None and old != world:
        if not old.library:
            old.use_fake_user = True
        if not world.library and all(other.world != world for other in bpy.data.scenes):
            world.lightgroup = old.lightgroup
            for setting in _MIST:
                setattr(world.mist_settings, setting, getattr(old.mist_settings, setting))
    if not is_generated(old):
        scene.panfusion.original_world = old
    scene.world = world


def restore(scene: Scene) -> None:
    """Go back to the artist's own world. The generated one stays in the file."""
    if is_generated(scene.world):
        scene.world.use_fake_user = True
        scene.world = scene.panfusion.original_world
