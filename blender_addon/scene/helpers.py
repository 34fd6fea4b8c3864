"""Keeps the objects that go with a scene's world: its sun lamp and its shadow catcher.

The same object serves one world after another, so the artist's changes to it last. While it is not
wanted it is out of the scene, and it is deleted only if it is still as it was made.
"""

import hashlib
from collections.abc import Iterator
from typing import Literal

import bpy
from bpy.types import ID, Mesh, Object, Scene, World, bpy_struct

from ..room.snapshot import HELPER
from .nodes import Variable, drive, driver_of, drivers_in
from .sharing import Switches, own_collections

Role = Literal["sun_lamp", "shadow_catcher"]  # the scene's setting that points to it

_AS_MADE = "panfusion_as_made"  # the object's fingerprint when the add-on last changed it
_HOMES = "panfusion_collections"  # the names of those that it was taken out of
_NOT_EDITS = {
    "tag",
    "use_nodes",
    "is_runtime_data",
    "matrix_world",
    "matrix_local",
    "matrix_basis",
    "dimensions",
}


def find(scene: Scene, role: Role) -> Object | None:
    thing = getattr(scene.panfusion, role)
    return thing if thing is not None and scene in thing.users_scene else None


def _settings(block: bpy_struct, skipped: set[str]) -> Iterator[object]:
    for prop in block.bl_rna.properties:
        if not prop.is_readonly and prop.identifier not in skipped:
            value = getattr(block, prop.identifier)
            if isinstance(value, ID):
                yield value.name
            elif prop.type != "POINTER":
                yield str(value[:] if getattr(prop, "is_array", False) else value)


def _fingerprint(thing: Object) -> str:
    facts: list[object] = []
    for block in (thing, thing.data):
        animation = block.animation_data
        driven = sorted(curve.data_path for curve in animation.drivers) if animation else []
        facts += [driven, bool(animation and (animation.action or animation.nla_tracks))]
        facts += _settings(block, {*_NOT_EDITS, *driven})
    facts += _settings(thing.light_linking, set())
    facts += [len(thing.modifiers), len(thing.constraints), len(thing.children)]
    facts += [one.name for one in thing.users_collection if not one.is_embedded_data]
    if tree := getattr(thing.data, "node_tree", None):
        facts.append(len(tree.nodes))
    if isinstance(thing.data, Mesh):
        facts += [vertex.co[:] for vertex in thing.data.vertices[:64]]
        facts += [
            len(thing.data.vertices),
            len(thing.data.polygons),
            [slot.name for slot in thing.material_slots],
        ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def is_as_made(thing: Object) -> bool:
    return thing.get(_AS_MADE) == _fingerprint(thing)


def note_as_made(thing: Object) -> None:
    thing[_AS_MADE] = _fingerprint(thing)


def add(scene: Scene, role: Role, data: ID) -> Object:
    thing = bpy.data.objects.new(data.name, data)
    thing[HELPER] = 1.0
    scene.collection.objects.link(thing)
    setattr(scene.panfusion, role, thing)
    note_as_made(thing)
    return thing


def _is_shared(scene: Scene, role: Role, thing: Object) -> bool:
    """As it is after Linked Copy."""
    others = (other for other in bpy.data.scenes if other != scene)
    return any(
        other in thing.users_scene or getattr(other.panfusion, role) == thing for other in others
    )


def _unlink(scene: Scene, thing: Object) -> None:
    homes = [one for one in own_collections(scene) if one in thing.users_collection]
    for collection in homes:
        collection.objects.unlink(thing)
    if homes:
        thing[_HOMES] = [one.name for one in homes]


def _leave_to_others(scene: Scene, role: Role, thing: Object) -> Object:
    """Give the scene a copy of a shared helper, which is not in the scene yet."""
    was_as_made = is_as_made(thing)
    _unlink(scene, thing)
    own = thing.copy()
    own.data = thing.data.copy()
    setattr(scene.panfusion, role, own)
    if was_as_made:
        note_as_made(own)
    # In a collection that the scenes share, it can only be hidden. A driver would overrule its
    # keyframes.
    if scene in thing.users_scene and not (thing.animation_data and thing.animation_data.action):
        switches = Switches(scene)
        switches.set(thing, "hide_render", True)
        switches.set(thing, "hide_viewport", True)
    return own


def take(scene: Scene, role: Role) -> Object | None:
    """The scene's earlier helper, in the scene and no other's. None if it has none."""
    thing = getattr(scene.panfusion, role)
    if thing is None or thing.library:
        return None
    if _is_shared(scene, role, thing):
        thing = _leave_to_others(scene, role, thing)
    if scene not in thing.users_scene:
        homes = [one for one in own_collections(scene) if one.name in thing.get(_HOMES, ())]
        for collection in homes or [scene.collection]:
            collection.objects.link(thing)
    return thing


def put_away(scene: Scene, role: Role) -> None:
    thing = getattr(scene.panfusion, role)
    if thing is None or thing.library:
        return
    if _is_shared(scene, role, thing):
        thing = _leave_to_others(scene, role, thing)
    if is_as_made(thing):
        blockers = thing.light_linking.blocker_collection
        own = [blockers] if blockers and HELPER in blockers and blockers.users <= 2 else []
        bpy.data.batch_remove([thing, *own, *([thing.data] if thing.data.users == 1 else [])])
    else:
        _unlink(scene, thing)


def stop_following(source: World) -> None:
    """Before a world is deleted: all that it drives keeps its last value, which would otherwise
    become 0.
    """
    for curve in drivers_in(
        one for one in (*bpy.data.objects, *bpy.data.lights) if not one.library
    ):
        if any(variable.targets[0].id == source for variable in curve.driver.variables):
            value = curve.id_data.path_resolve(curve.data_path)
            if not isinstance(value, int | float):
                value = value[curve.array_index]
            curve.driver.expression = f"{value:.6f}"
            while curve.driver.variables:
                curve.driver.variables.remove(curve.driver.variables[0])


def redrive(owner: ID, path: str, index: int, expression: str, **variables: Variable) -> None:
    """Change a driver, unless the artist has deleted it to set the value by hand."""
    if driver_of(owner, path, index) is not None:
        drive(owner, path, index, expression, **variables)
