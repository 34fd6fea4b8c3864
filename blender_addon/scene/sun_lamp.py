"""A sun lamp that gives exactly the light that it takes out of its world, and follows the world's
controls.

The world gives its sun up only in a render that has the lamp, and the lamp shines only under that
world. So the sun is there once, wherever either of them is linked, appended or hidden.
"""

import math
import secrets

import bpy
import numpy as np
from bpy.types import Depsgraph, Object, Scene, World
from mathutils import Vector

from ..link import Problem
from ..room.snapshot import HELPER
from . import controls, helpers, material_edits, world
from .nodes import Lookup, Variable, drive, driver_of, undrive

PAIR = "panfusion_sun"  # a number that a world and its lamps have in common
_ANGLE = "panfusion_angle"  # what the add-on last made the lamp's angle
# The most lamps that one world's driver can watch. In a scene with a further one, the world keeps
# its sun.
_MAX_LAMPS = 10


def _pass_linked_glass(source: World, lamp: Object) -> None:
    """A linked material cannot be changed.

    So the lamp is told to ignore the objects that are all of such glass.
    """
    linking = lamp.light_linking
    earlier = {linking.blocker_collection, linking.receiver_collection} - {None}
    if any(HELPER not in collection for collection in earlier):  # the artist's own light linking
        return
    linking.blocker_collection = linking.receiver_collection = None
    bpy.data.batch_remove([collection for collection in earlier if not collection.users])
    needed = material_edits.needed_by(source)
    linked = {
        material
        for material, edit in needed.items()
        if material.library and edit is material_edits.Edit.GLASS
    }
    panes = [one for one in bpy.data.objects if one.material_slots] if linked else []
    if panes := [
        one for one in panes if all(slot.material in linked for slot in one.material_slots)
    ]:
        blockers = linking.blocker_collection = bpy.data.collections.new("PanFusion Glass")
        blockers[HELPER] = 1.0
        linking.receiver_collection = blockers  # or its light would also come through by refraction
        for pane in panes:
            blockers.objects.link(pane)
        for member in blockers.collection_objects:
            member.light_linking.link_state = "EXCLUDE"


def _pair(lamp: Object, source: World) -> None:
    if PAIR not in source:
        source[PAIR] = 1 + secrets.randbelow(2**23)  # a driver reads it as a single float
    lamp[PAIR] = source[PAIR]


def _follow(lamp: Object, source: World, *, is_new: bool = False) -> None:
    light = world.light(source)
    assert light is not None
    was_as_made = helpers.is_as_made(lamp)
    set_driver = drive if is_new else helpers.redrive
    _pair(lamp, source)
    if is_new or math.isclose(lamp.data.angle, lamp.get(_ANGLE, -1), abs_tol=1e-6):
        lamp.data.angle = math.radians(light["angle"])
        lamp[_ANGLE] = lamp.data.angle
    x, y, z = light["direction"]
    if was_as_made:
        lamp.lightgroup = source.lightgroup
        lamp.location = Vector(controls.sockets(source)["foot"].default_value) + 3 * Vector(
            (x, y, z)
        )
    if is_new or driver_of(lamp, "rotation_euler", 2) is not None:
        lamp.rotation_euler = (math.acos(max(-1, min(1, z))), 0, 0)
    turn = math.atan2(y, x) + math.pi / 2
    set_driver(lamp, "rotation_euler", 2, f"r+{turn:.6f}", r=controls.source(source, "rotation"))
    gain = controls.sockets(source).get("gain")
    power = np.multiply(light["colour"], light["strength"]) * (gain.default_value if gain else 1)
    variables: dict[str, Variable] = {
        "s": controls.source(source, "sun_out"),
        "w": Lookup("ACTIVE_SCENE", f'world["{PAIR}"]'),
    }
    energy = f"{power.max():.6f}*s*(w=={source[PAIR]})"
    controls.follow(lamp.data, source, power / power.max(), energy, variables, set_driver)
    _pass_linked_glass(source, lamp)
    if was_as_made:
        helpers.note_as_made(lamp)


def _watch(source: World, lamps: list[Object]) -> None:
    """Have the world give its sun up where one of the lamps renders.

    A view layer finds its objects only by name.
    """
    taken = controls.sockets(source).get("sun_out")
    if taken is None:
        return
    variables = {}
    terms = []
    for number, name in enumerate(sorted(lamp.name for lamp in lamps)[:_MAX_LAMPS]):
        path = f'objects["{bpy.utils.escape_identifier(name)}"]'
        variables[f"p{number}"] = Lookup("ACTIVE_VIEW_LAYER", f'{path}["{PAIR}"]')
        variables[f"h{number}"] = Lookup("ACTIVE_VIEW_LAYER", f"{path}.hide_render")
        terms.append(f"(p{number}=={source[PAIR]})*(1-h{number})")
    curve = driver_of(taken, "default_value")
    watched = (
        [variable.targets[0].data_path for variable in curve.driver.variables] if curve else []
    )
    if watched == [lookup.path for lookup in variables.values()]:
        return
    if terms:
        drive(taken, "default_value", -1, f"min(1,{'+'.join(terms)})", **variables)
    else:
        undrive(taken, "default_value")
        taken.default_value = 0
    for block in (source, source.node_tree, *(lamp.data for lamp in lamps)):
        block.update_tag()


def _adopt_older_lamp(source: World) -> None:
    """Version 0.3 had the world's driver point at its lamp, wherever that was.

    The lamp itself is left as it is.
    """
    taken = controls.sockets(source).get("sun_out")
    curve = taken and driver_of(taken, "default_value")
    lamp = curve.driver.variables[0].targets[0].id if curve and curve.driver.variables else None
    if isinstance(lamp, Object) and HELPER in lamp and (light := world.light(source)):
        _pair(lamp, source)
        lamp[_ANGLE] = math.radians(light["angle"])


def update() -> None:
    """Have every world watch the lamps that follow it.

    It changes nothing unless one came, went or was renamed.
    """
    pointed_at = [
        (scene, scene.panfusion.sun_lamp) for scene in bpy.data.scenes if scene.panfusion.sun_lamp
    ]
    lamps = {
        lamp for scene, lamp in pointed_at if scene.collection.all_objects.get(lamp.name) == lamp
    }
    for source in bpy.data.worlds:
        if not world.is_generated(source) or source.library or not source.node_tree:
            continue
        is_driven = source.node_tree.animation_data is not None
        if is_driven and PAIR not in source:
            _adopt_older_lamp(source)
        following = [lamp for lamp in lamps if lamp.get(PAIR) == source.get(PAIR, 0)]
        if PAIR in source and (following or is_driven):
            _watch(source, following)


def refresh_viewport(scene: Scene, depsgraph: Depsgraph) -> None:
    """Blender does not run the world's driver again when the lamp's collection is excluded, or
    comes back.
    """
    lamp = scene.panfusion.sun_lamp
    taken = controls.sockets(scene.world).get("sun_out")
    if lamp is not None and taken is not None and lamp.get(PAIR) == scene.world.get(PAIR):
        is_shown = lamp.name in depsgraph.view_layer_eval.objects and not lamp.hide_render
        if is_shown != bool(taken.default_value):
            scene.world.node_tree.update_tag()


def set_enabled(scene: Scene, enable: bool) -> None:
    update()
    if enable:
        world.controls_of(scene.world)
        if world.light(scene.world) is None:
            raise Problem(
                "No sun or main light stands out in this world, so there is none to match"
            )
        earlier = helpers.take(scene, "sun_lamp")
        lamp = earlier or helpers.add(
            scene, "sun_lamp", bpy.data.lights.new("PanFusion Sun", "SUN")
        )
        _follow(lamp, scene.world, is_new=earlier is None)
    else:
        helpers.put_away(scene, "sun_lamp")
    update()
