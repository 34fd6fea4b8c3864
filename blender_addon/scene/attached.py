"""Collections that belong to a world, and are in a scene only for as long as that world is."""

import bpy
from bpy.types import ID, Collection, Object, Scene, World

from ..room.snapshot import HELPER
from . import controls, world
from .nodes import drive
from .sharing import own_collections

# keys of a world's record
PLACE = "place"
LAMPS = "lamps"


def of(source: World | None, key: str) -> Collection | None:
    return source[world.RECORD].get(key) if source and world.is_generated(source) else None


def add(source: World, key: str, name: str, data: ID | None) -> Object:
    """A new object in one of a world's collections."""
    if (collection := of(source, key)) is None:
        collection = source[world.RECORD][key] = bpy.data.collections.new(
            f"PanFusion {key.title()}"
        )
    thing = bpy.data.objects.new(name, data)
    thing[HELPER] = 1.0
    thing.lightgroup = source.lightgroup
    collection.objects.link(thing)
    return thing


def follow_panorama(thing: Object, source: World) -> None:
    """Keep an object at the point that the panorama was taken from, and turn it with the world."""
    _, foot = controls.source(source, "foot")
    drive(thing, "rotation_euler", 2, "r", r=controls.source(source, "rotation"))
    for axis, expression in enumerate(("x", "x", "x+h")):
        drive(
            thing,
            "location",
            axis,
            expression,
            x=(source, f"{foot}[{axis}]"),
            h=controls.source(source, "height"),
        )


def is_shown(scene: Scene, key: str) -> bool:
    return of(scene.world, key) in scene.collection.children_recursive


def any_in(scene: Scene) -> bool:
    """Whether the scene holds some world's lamps, as it does if the artist has changed the world by
    hand.
    """
    return not {of(one, LAMPS) for one in bpy.data.worlds}.isdisjoint(scene.collection.children)


def _move_artists_own_out(ours: Collection) -> None:
    """New objects go into the active collection, which may be one of these.

    They must not leave with it.
    """
    things = [thing for thing in ours.objects if HELPER not in thing]
    if ours.library or not (things or ours.children):
        return
    collections = [*bpy.data.collections, *(scene.collection for scene in bpy.data.scenes)]
    parents = [one for one in collections if ours in one.children[:] and not one.library]
    for kind, members in (("objects", things), ("children", ours.children[:])):
        for member in members:
            for parent in parents:
                if member not in getattr(parent, kind)[:]:
                    getattr(parent, kind).link(member)
            getattr(ours, kind).unlink(member)


def show(scene: Scene, key: str, enable: bool = True) -> None:
    """Have the collection of the scene's world in the scene, or none, but never another world's."""
    wanted = of(scene.world, key) if enable else None
    others = {of(one, key) for one in bpy.data.worlds} - {wanted}
    for parent in own_collections(scene):
        for child in list(parent.children):
            if child in others:
                _move_artists_own_out(child)
                parent.children.unlink(child)
    if wanted is not None and not is_shown(scene, key):
        scene.collection.children.link(wanted)


def delete(source: World, key: str) -> None:
    """Unless a copy of the world has the same collection."""
    if (collection := of(source, key)) is None or sum(
        of(one, key) == collection for one in bpy.data.worlds
    ) > 1:
        return
    things = [
        thing
        for thing in collection.objects
        if HELPER in thing and len(thing.users_collection) == 1
    ]
    data = {thing.data for thing in things if thing.data}
    materials = {
        one for block in data for one in getattr(block, "materials", ()) if one and one.node_tree
    }
    images = {
        node.image
        for one in materials
        for node in one.node_tree.nodes
        if getattr(node, "image", None)
    }
    del source[world.RECORD][key]
    bpy.data.batch_remove(things)
    if collection.all_objects or collection.children:  # the artist's own are in it
        bpy.context.scene.collection.children.link(collection)
    else:
        bpy.data.collections.remove(collection)
    for blocks in (data, materials, images):
        bpy.data.batch_remove([one for one in blocks if not one.users])
