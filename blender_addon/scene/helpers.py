"""The objects that go with a world: a sun lamp, and a shadow catcher on its ground."""

import math
from typing import Any

import bpy
import numpy as np
from bpy.types import Object, Scene
from mathutils import Vector

from ..link import Problem
from ..room.snapshot import HELPER
from . import controls, material_edits, world
from .nodes import Graph, drive, empty_tree


def find(scene: Any, role: str) -> Any:
    thing = getattr(scene.panfusion, role)
    return thing if thing is not None and scene in thing.users_scene else None


def _add(scene: Any, role: str, data: Any) -> Any:
    thing = bpy.data.objects.new(data.name, data)
    thing[HELPER] = 1.0
    scene.collection.objects.link(thing)
    setattr(scene.panfusion, role, thing)
    return thing


def _remove(scene: Any, role: str) -> None:
    if (thing := getattr(scene.panfusion, role)) is not None:
        setattr(scene.panfusion, role, None)
        if set(thing.users_scene) <= {scene}:
            blockers = thing.light_linking.blocker_collection
            own = [blockers] if blockers and HELPER in blockers else []
            bpy.data.batch_remove([thing, *own, *([thing.data] if thing.data.users == 1 else [])])
        elif scene.collection in thing.users_collection:  # a linked copy of the scene has it too
            scene.collection.objects.unlink(thing)


def _pass_linked_glass(scene: Scene, lamp: Object) -> None:
    """A linked material cannot be changed. So the lamp is told to ignore the objects that are all of such glass."""
    needed = material_edits.needed_by(scene.world)
    linked = {material for material, edit in needed.items() if material.library and edit is material_edits.Edit.GLASS}
    panes = [one for one in bpy.data.objects if one.material_slots] if linked else []
    if panes := [one for one in panes if all(slot.material in linked for slot in one.material_slots)]:
        blockers = lamp.light_linking.blocker_collection = bpy.data.collections.new("PanFusion Glass")
        blockers[HELPER] = 1.0
        lamp.light_linking.receiver_collection = blockers  # or its light would also come through by refraction
        for pane in panes:
            blockers.objects.link(pane)
        for member in blockers.collection_objects:
            member.light_linking.link_state = "EXCLUDE"


def set_sun(scene: Any, enable: bool) -> None:
    """The lamp gives exactly the light that it takes out of the world, and follows the world's controls."""
    _remove(scene, "sun_lamp")
    if not enable:
        if (taken := controls.sockets(scene.world).get("sun_out")) is not None:
            taken.driver_remove("default_value")
            taken.default_value = 0
        return
    taken, light = world.with_controls(scene.world)["sun_out"], world.light(scene.world)
    if light is None:
        raise Problem("No sun or main light stands out in this world, so there is none to match")
    lamp = _add(scene, "sun_lamp", data := bpy.data.lights.new("PanFusion Sun", "SUN"))
    data.angle, lamp.lightgroup = math.radians(light["angle"]), scene.world.lightgroup
    lamp.location = Vector(controls.sockets(scene.world)["foot"].default_value) + 3 * Vector(light["direction"])
    x, y, z = light["direction"]
    lamp.rotation_euler = (math.acos(max(-1, min(1, z))), 0, 0)
    drive(
        lamp, "rotation_euler", 2, f"r+{math.atan2(y, x) + math.pi / 2:.6f}", r=controls.source(scene.world, "rotation")
    )
    gain = controls.sockets(scene.world).get("gain")
    power = np.multiply(light["colour"], light["strength"]) * (gain.default_value if gain else 1)
    controls.follow(data, scene.world, power / power.max(), f"{power.max():.6f}")
    _pass_linked_glass(scene, lamp)
    # If the lamp is hidden from renders or deleted, the world gets its sun back.
    drive(taken, "default_value", -1, "there*(1-hidden)", there=(lamp, f'["{HELPER}"]'), hidden=(lamp, "hide_render"))


def _unseen_in_eevee() -> Any:
    """Only Cycles has shadow catchers."""
    if (material := bpy.data.materials.get("PanFusion Ground")) is None:
        g = Graph(empty_tree(material := bpy.data.materials.new("PanFusion Ground")))
        g.node("OutputMaterial", g("BsdfDiffuse", (0.25, 0.25, 0.25, 1)), target="CYCLES")
        g.node("OutputMaterial", g("BsdfTransparent"), target="EEVEE")
    return material


def set_ground(scene: Any, enable: bool) -> None:
    """Project the panorama's lower half onto the floor, and catch shadows there."""
    _remove(scene, "shadow_catcher")
    if enable or controls.sockets(scene.world):
        world.with_controls(scene.world)["ground"].default_value = float(enable)
    if enable:
        mesh = bpy.data.meshes.new("PanFusion Ground")
        mesh.from_pydata(
            [(math.cos(k * math.pi / 16), math.sin(k * math.pi / 16), 0) for k in range(32)], [], [range(32)]
        )
        mesh.materials.append(_unseen_in_eevee())
        ground = _add(scene, "shadow_catcher", mesh)
        # The panorama already holds the ground's own light, so the catcher must neither block nor bounce any.
        ground.is_shadow_catcher, ground.display_type = True, "WIRE"
        ground.visible_diffuse = ground.visible_glossy = ground.visible_shadow = ground.visible_transmission = False
        owner, foot = controls.source(scene.world, "foot")
        for axis in range(3):
            drive(ground, "location", axis, "x", x=(owner, f"{foot}[{axis}]"))
            drive(ground, "scale", axis, "x", x=controls.source(scene.world, "radius"))
