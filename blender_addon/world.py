"""Makes a panorama the scene's world."""

import hashlib
from itertools import pairwise
from typing import Any

import bpy

from .link import Problem

# Linear Rec.709 in Blender's own colour configuration, and in the ACES and AgX ones.
_LINEAR_709 = ("Linear Rec.709", "Linear Rec.709 (sRGB)", "Utility - Linear - sRGB", "Linear BT.709", "lin_rec709")
_MIST = ("use_mist", "intensity", "start", "depth", "height", "falloff")
_RECORD = "panfusion"


def _packed_image(name: str, exr: bytes) -> Any:
    image = bpy.data.images.new(name, 1, 1, float_buffer=True)
    spaces = image.colorspace_settings.bl_rna.properties["name"].enum_items.keys()
    image.pack(data=exr, data_len=len(exr))
    image.source = "FILE"
    image.filepath_raw = f"//textures/panfusion_{hashlib.sha256(exr).hexdigest()[:12]}.exr"  # where Unpack puts it
    if linear := next((space for space in _LINEAR_709 if space in spaces), None):
        image.colorspace_settings.name = linear
    if not image.size[0]:
        bpy.data.images.remove(image)
        raise Problem("The backend's result is not a readable EXR. Update the backend and the add-on")
    return image


def _new_world(name: str, image: Any) -> Any:
    world = bpy.data.worlds.new(name)
    if bpy.app.version < (5, 0):
        world.use_nodes = True
    tree = world.node_tree
    tree.nodes.clear()
    kinds = ("TexCoord", "Mapping", "TexEnvironment", "Background", "OutputWorld")
    nodes = [tree.nodes.new(f"ShaderNode{kind}") for kind in kinds]
    for node, x in zip(nodes, (-720, -520, -320, 0, 200), strict=True):
        node.location = (x, 0)
    for source, target in pairwise(nodes):
        tree.links.new(source.outputs[0], target.inputs[0])
    nodes[2].image = image
    return world


def install(scene: Any, exr: bytes, prompt: str, seed: int) -> None:
    """Give the scene a new world with the panorama packed into it. The old world stays in the file."""
    name = " ".join(prompt.split())[:48]
    world, old = _new_world(name, _packed_image(name, exr)), scene.world
    world[_RECORD] = {"format": 1, "prompt": prompt, "seed": seed}
    if old is not None:
        old.use_fake_user = True
        world.lightgroup = old.lightgroup
        for setting in _MIST:
            setattr(world.mist_settings, setting, getattr(old.mist_settings, setting))
    if not is_generated(old):
        scene.panfusion.original_world = old
    scene.world = world


def is_generated(world: Any) -> bool:
    return world is not None and _RECORD in world


def restore(scene: Any) -> None:
    """Go back to the artist's own world. The generated one stays in the file."""
    if is_generated(scene.world):
        scene.world.use_fake_user = True
        scene.world = scene.panfusion.original_world
