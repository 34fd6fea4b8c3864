"""Puts library overrides in the place of linked objects, since Blender saves no change to those."""

import bpy
from bpy.types import ID, Collection, Object, Scene

from .sharing import contents, parts_of

# What an override of ours may differ in, although the artist has not touched it.
_OURS = ("visible_", "modifiers", "animation_data", "objects", "children", "instance_collection", "parent")


def make_editable(scene: Scene, things: list[Object]) -> list[Object]:
    """The same objects, with an override for each linked one, and for the linked collections that lead to it."""
    needed: dict[ID, None] = dict.fromkeys(thing for thing in things if thing.library)
    for block in contents(scene) if needed else ():
        if block.library and not needed.keys().isdisjoint(parts_of(block)):
            needed[block] = None
    made = {}
    for block in reversed(needed):  # a holder first, so that its use of the rest is local and can be changed
        made[block] = scene.panfusion.overrides.add().block = block.override_create(remap_local_usages=True)
    editable = [made.get(thing, thing) for thing in things]
    for thing in editable:
        if thing.override_library:
            thing.override_library.is_system_override = False  # or Blender would take every change back
    return editable


def _is_edited(block: ID) -> bool:
    override = block.override_library
    override.operations_update()
    if any(not changed.rna_path.startswith(_OURS) for changed in override.properties):
        return True
    if isinstance(block, Collection):
        return len(parts_of(block)) != len(parts_of(override.reference))
    is_animated = bool(block.animation_data) and not override.reference.animation_data
    return is_animated or len(block.modifiers) != len(override.reference.modifiers)


def release() -> None:
    """Put the linked data back once no scene needs the overrides. If the artist has worked on any, all stay."""
    scenes = [scene for scene in bpy.data.scenes if not scene.library]
    made = {one.block for scene in scenes for one in scene.panfusion.overrides if one.block}
    made = {block for block in made if block.override_library and block.override_library.reference}
    if any(entry.object in made for scene in scenes for entry in scene.panfusion.stand_ins):
        return
    for scene in scenes:
        scene.panfusion.overrides.clear()
    if not any(map(_is_edited, made)):
        for block in made:
            block.user_remap(block.override_library.reference)
        bpy.data.batch_remove(made)
