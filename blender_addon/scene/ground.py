"""Projects the panorama's lower half onto the floor, and catches shadows there."""

import math

import bpy
from bpy.types import Material, Object, Scene

from . import controls, helpers, world
from .nodes import Graph, drive, empty_tree
from .sharing import Switches


def _unseen_in_eevee() -> Material:
    """Only Cycles has shadow catchers."""
    if (material := bpy.data.materials.get("PanFusion Ground")) is None:
        material = bpy.data.materials.new("PanFusion Ground")
        g = Graph(empty_tree(material))
        g.node("OutputMaterial", g("BsdfDiffuse", (0.25, 0.25, 0.25, 1)), target="CYCLES")
        g.node("OutputMaterial", g("BsdfTransparent"), target="EEVEE")
    return material


def _add_catcher(scene: Scene) -> Object:
    mesh = bpy.data.meshes.new("PanFusion Ground")
    mesh.from_pydata(
        [(math.cos(k * math.pi / 16), math.sin(k * math.pi / 16), 0) for k in range(32)],
        [],
        [range(32)],
    )
    mesh.materials.append(_unseen_in_eevee())
    catcher = helpers.add(scene, "shadow_catcher", mesh)
    catcher.is_shadow_catcher = True
    catcher.display_type = "WIRE"
    # The panorama already holds the ground's own light, so the catcher must neither block nor
    # bounce any.
    catcher.visible_diffuse = catcher.visible_glossy = catcher.visible_shadow = (
        catcher.visible_transmission
    ) = False
    return catcher


def set_projected(scene: Scene, enable: bool) -> None:
    """The world's part alone."""
    if enable or (controls.sockets(scene.world) and not scene.world.library):
        Switches(scene).set(world.controls_of(scene.world)["ground"], "default_value", enable)


def set_enabled(scene: Scene, enable: bool) -> None:
    set_projected(scene, enable)
    if not enable:
        helpers.put_away(scene, "shadow_catcher")
        return
    earlier = helpers.take(scene, "shadow_catcher")
    is_as_made = earlier is None or helpers.is_as_made(earlier)
    catcher = earlier or _add_catcher(scene)
    set_driver = drive if earlier is None else helpers.redrive
    owner, foot = controls.source(scene.world, "foot")
    for axis in range(3):
        set_driver(catcher, "location", axis, "x", x=(owner, f"{foot}[{axis}]"))
        set_driver(catcher, "scale", axis, "x", x=controls.source(scene.world, "radius"))
    if is_as_made:
        helpers.note_as_made(catcher)
