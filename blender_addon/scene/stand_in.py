"""Lets the world's light through the room, which would otherwise leave everything inside it black.

The room stays visible to the camera and still receives shadows. Each object remembers how it was.
"""

from typing import Any

import bpy

from ..room.snapshot import OWN_VISIBILITY

_RAYS = ("visible_diffuse", "visible_glossy", "visible_transmission", "visible_volume_scatter", "visible_shadow")


def let_light_through(scene: Any, session_uids: frozenset[int], *, unseen: bool = False) -> None:
    """Make these objects, and no others, the scene's stand-in room. `unseen` hides them from the camera too."""
    rays = (*_RAYS, "visible_camera") if unseen else _RAYS
    restore(scene)
    for thing in bpy.data.objects:
        if thing.session_uid in session_uids:
            # Another scene may share the object, and have changed it already.
            thing[OWN_VISIBILITY] = {ray: getattr(thing, ray) for ray in rays} | dict(thing.get(OWN_VISIBILITY, {}))
            for ray in rays:
                setattr(thing, ray, False)
            scene.panfusion.stand_ins.add().object = thing


def restore(scene: Any) -> None:
    things = {entry.object for entry in scene.panfusion.stand_ins if entry.object}
    things.update(scene.objects)  # a wall that was duplicated since is a stand-in too
    scene.panfusion.stand_ins.clear()
    still_needed = {entry.object for other in bpy.data.scenes for entry in other.panfusion.stand_ins}
    for thing in things - still_needed:
        if OWN_VISIBILITY in thing:
            for ray in {*_RAYS, "visible_camera"} & set(thing[OWN_VISIBILITY]):
                setattr(thing, ray, bool(thing[OWN_VISIBILITY][ray]))
            del thing[OWN_VISIBILITY]
