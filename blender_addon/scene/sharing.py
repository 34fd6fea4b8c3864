"""Lets scenes that share an object or a world each have their own value of a switch on it.

While they agree, it is a plain value. Otherwise a driver reads it from the scene that is being
rendered.
"""

import secrets
from collections.abc import Iterable, Iterator
from functools import cached_property

import bpy
from bpy.types import ID, Collection, DriverTarget, Object, Scene, bpy_struct

from .nodes import Lookup, drive, driver_of, drivers_in, undrive

VALUES = "panfusion_switches"  # a scene's own property: its values, by a key that each driver names
_PATH = f'["{VALUES}"]["{{}}"]'


def parts_of(block: ID) -> list[ID]:
    """What a collection holds, or an object instances."""
    if isinstance(block, Collection):
        return [*block.children, *block.objects]
    return (
        [block.instance_collection]
        if block.instance_type == "COLLECTION" and block.instance_collection
        else []
    )


def contents(scene: Scene) -> list[ID]:
    """A scene's collections and objects, also within instances.

    Each comes after all that it holds.
    """
    found: dict[ID, None] = {}
    entered: set[ID] = set()

    def visit(block: ID) -> None:
        if block not in entered:
            entered.add(block)
            for part in parts_of(block):
                visit(part)
            found[block] = None

    visit(scene.collection)
    if scene.background_set is not None:
        visit(scene.background_set.collection)
    return list(found)


def objects_in(scene: Scene) -> set[Object]:
    """Also those within instances."""
    return {one for one in contents(scene) if isinstance(one, Object)}


def own_collections(scene: Scene) -> list[Collection]:
    """Those that can be changed without changing another scene."""
    shared = {
        one
        for other in bpy.data.scenes
        if other != scene
        for one in other.collection.children_recursive
    }
    children = scene.collection.children_recursive
    return [scene.collection, *(one for one in children if one not in shared and not one.library)]


def _targets(drivers: Iterable[bpy.types.FCurve | None]) -> Iterator[DriverTarget]:
    """Of those drivers that are this module's."""
    for curve in filter(None, drivers):
        for variable in curve.driver.variables:
            if variable.targets[0].data_path.startswith(f'["{VALUES}"]'):
                yield variable.targets[0]


def _key(target: DriverTarget) -> str:
    return target.data_path.split('"')[3]


def value_in(scene: Scene, owner: bpy_struct, name: str) -> bool:
    for target in _targets([driver_of(owner, name)]):
        return bool(scene.get(VALUES, {}).get(_key(target), target.fallback_value))
    return bool(getattr(owner, name))


class Switches:
    """Sets switches for one scene, and leaves them as they are in all others."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    @cached_property
    def _others(self) -> dict[Scene, set[ID]]:
        others = (one for one in bpy.data.scenes if one != self._scene)
        return {one: {*contents(one), one.world and one.world.node_tree} for one in others}

    def set(self, owner: bpy_struct, name: str, value: bool) -> None:
        sharers = [scene for scene, shown in self._others.items() if owner.id_data in shown]
        values = {scene: value_in(scene, owner, name) for scene in sharers}
        curve = driver_of(owner, name)
        if curve is not None and not any(_targets([curve])):
            return  # the artist drives it
        undrive(owner, name)
        setattr(owner, name, value)
        if all(other == value for other in values.values()):
            return
        # A new one, since a duplicate of the object may go on using the old.
        key = secrets.token_hex(6)
        for scene, own in (values | {self._scene: value}).items():
            if own == value and not scene.library:
                if VALUES not in scene:
                    scene[VALUES] = {}
                scene[VALUES][key] = int(own)
        drive(owner, name, -1, "x", x=Lookup("ACTIVE_SCENE", _PATH.format(key), fallback=not value))


def forget_unused() -> None:
    """Drop the scenes' values that no driver reads any more."""
    scenes = [scene for scene in bpy.data.scenes if VALUES in scene and not scene.library]
    owners = (
        [*bpy.data.objects, *(one.node_tree for one in bpy.data.worlds if one.node_tree)]
        if scenes
        else []
    )
    used = {_key(target) for target in _targets(drivers_in(owners))}
    for scene in scenes:
        for key in set(scene[VALUES].keys()) - used:
            del scene[VALUES][key]
        if not scene[VALUES]:
            del scene[VALUES]
