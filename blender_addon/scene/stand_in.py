"""Lets the world's light through the room, which would otherwise leave everything inside it black.

The room stays visible to the camera and still receives shadows. Each object remembers how it was,
so that a duplicate does too. The scene has a copy of that, since Blender does not save a library
override's new properties.
"""

import json

import bpy
from bpy.types import Scene, World

from ..room.snapshot import OWN_VISIBILITY
from . import overrides, sharing
from .world import RECORD

_RAYS = (
    "visible_diffuse",
    "visible_glossy",
    "visible_transmission",
    "visible_volume_scatter",
    "visible_shadow",
)


def recall() -> None:
    """Give the overrides what they forgot when the file was saved."""
    for scene in bpy.data.scenes:
        for entry in scene.panfusion.stand_ins:
            thing = entry.object
            if thing and thing.override_library and OWN_VISIBILITY not in thing:
                as_linked = {
                    ray: getattr(thing.override_library.reference, ray)
                    for ray in (*_RAYS, "visible_camera")
                }
                thing[OWN_VISIBILITY] = (
                    json.loads(entry.visibility) if entry.visibility else as_linked
                )


def _put_back(scene: Scene, switches: sharing.Switches) -> None:
    recall()
    things = {entry.object for entry in scene.panfusion.stand_ins if entry.object}
    things.update(scene.objects)  # a wall that was duplicated since is a stand-in too
    scene.panfusion.stand_ins.clear()
    still_needed = {
        entry.object for other in bpy.data.scenes for entry in other.panfusion.stand_ins
    }
    for thing in things:
        if OWN_VISIBILITY in thing and not thing.library:
            for ray in {*_RAYS, "visible_camera"} & set(thing[OWN_VISIBILITY]):
                switches.set(thing, ray, bool(thing[OWN_VISIBILITY][ray]))
            if thing not in still_needed:
                del thing[OWN_VISIBILITY]


def let_light_through(scene: Scene, session_uids: frozenset[int], *, unseen: bool = False) -> None:
    """Make these objects, and no others, the scene's stand-in room.

    `unseen` hides them from the camera too.
    """
    rays = (*_RAYS, "visible_camera") if unseen else _RAYS
    things = overrides.make_editable(
        scene, [one for one in bpy.data.objects if one.session_uid in session_uids]
    )
    switches = sharing.Switches(scene)
    _put_back(scene, switches)
    for thing in things:
        # Another scene may share the object, and have changed it already.
        own = {ray: getattr(thing, ray) for ray in rays} | dict(thing.get(OWN_VISIBILITY, {}))
        thing[OWN_VISIBILITY] = own
        for ray in rays:
            switches.set(thing, ray, False)
        entry = scene.panfusion.stand_ins.add()
        entry.object = thing
        entry.visibility = json.dumps(own)
    overrides.release()


def restore(scene: Scene) -> None:
    let_light_through(scene, frozenset())


def note_room(scene: Scene, source: World, session_uids: frozenset[int]) -> None:
    """The scene knows a world's room even if that is renamed.

    The world has the names, for other scenes and files.
    """
    things = [one for one in bpy.data.objects if one.session_uid in session_uids]
    source[RECORD]["room"] = [thing.name for thing in things]
    for thing in things:
        wall = scene.panfusion.walls.add()
        wall.world = source
        wall.object = thing


def room_of(scene: Scene, source: World) -> frozenset[int] | None:
    """The `session_uid` of each object of a world's room, or None if the scene has none of them."""
    shown = sharing.objects_in(scene)
    things = {wall.object for wall in scene.panfusion.walls if wall.world == source} & shown
    names = source[RECORD].get("room")
    if not things and names is not None:
        wanted = set(names)
        if not wanted:  # it was made with no stand-in room
            return frozenset()
        things = {thing for thing in shown if thing.name in wanted}
        # The present stand-ins are the better guess.
        if len(things) < len(wanted) and scene.panfusion.stand_ins:
            return None
    return frozenset(thing.session_uid for thing in things) or None


def forget_room(source: World) -> None:
    for scene in bpy.data.scenes:
        for index in reversed(range(len(scene.panfusion.walls))):
            if scene.panfusion.walls[index].world == source:
                scene.panfusion.walls.remove(index)
