"""Puts library overrides in the place of linked objects, since Blender saves no change to those."""

from collections.abc import Iterator
from contextlib import contextmanager

import bpy
from bpy.types import ID, Collection, LayerCollection, Object, Scene

from .sharing import contents, parts_of

# What an override of ours may differ in, although the artist has not touched it.
_OURS = (
    "visible_",
    "modifiers",
    "animation_data",
    "objects",
    "children",
    "instance_collection",
    "parent",
)
_LAYER_SETTINGS = ("exclude", "holdout", "indirect_only", "hide_viewport")

_Place = tuple[int, ...]  # a view layer's number, and the collections that lead down from it


def _as_linked(block: ID) -> ID:
    return (block.override_library and block.override_library.reference) or block


def _layer_collections(
    parent: LayerCollection, place: _Place
) -> Iterator[tuple[_Place, LayerCollection]]:
    for child in parent.children:
        inner = (*place, _as_linked(child.collection).session_uid)
        yield inner, child
        yield from _layer_collections(child, inner)


@contextmanager
def _keeping_view_layers() -> Iterator[None]:
    """Blender forgets how a view layer shows a collection or an object when another takes its
    place.
    """
    layers = [
        layer for scene in bpy.data.scenes if not scene.library for layer in scene.view_layers
    ]
    settings = {
        place: {name: getattr(child, name) for name in _LAYER_SETTINGS}
        for number, layer in enumerate(layers)
        for place, child in _layer_collections(layer.layer_collection, (number,))
    }
    states = [
        {
            _as_linked(one): (one.hide_get(view_layer=layer), one.select_get(view_layer=layer))
            for one in layer.objects
        }
        for layer in layers
    ]
    yield
    for number, layer in enumerate(layers):
        for place, child in _layer_collections(layer.layer_collection, (number,)):
            for name, value in settings.get(place, {}).items():
                if getattr(child, name) != value:
                    setattr(child, name, value)
        layer.update()
        for thing in layer.objects:
            if thing.library or thing.override_library:
                is_hidden, is_selected = states[number].get(_as_linked(thing), (False, False))
                thing.hide_set(is_hidden, view_layer=layer)
                thing.select_set(is_selected, view_layer=layer)


def make_editable(scene: Scene, things: list[Object]) -> list[Object]:
    """The same objects, with an override for each linked one, and for the linked collections that
    lead to it.
    """
    needed: dict[ID, None] = dict.fromkeys(thing for thing in things if thing.library)
    if not needed:
        return list(things)
    for block in contents(scene):
        if block.library and not needed.keys().isdisjoint(parts_of(block)):
            needed[block] = None
    made = {}
    with _keeping_view_layers():
        # A holder first, so that its use of the rest is local and can be changed.
        for block in reversed(needed):
            made[block] = block.override_create(remap_local_usages=True)
            scene.panfusion.overrides.add().block = made[block]
    editable = [made.get(thing, thing) for thing in things]
    for thing in editable:
        if thing.override_library:
            # Otherwise Blender would take every change back.
            thing.override_library.is_system_override = False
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
    """Put the linked data back once no scene needs the overrides.

    If the artist has worked on any, all stay.
    """
    scenes = [scene for scene in bpy.data.scenes if not scene.library]
    made = {one.block for scene in scenes for one in scene.panfusion.overrides if one.block}
    made = {block for block in made if block.override_library and block.override_library.reference}
    if any(entry.object in made for scene in scenes for entry in scene.panfusion.stand_ins):
        return
    for scene in scenes:
        scene.panfusion.overrides.clear()
    if made and not any(map(_is_edited, made)):
        with _keeping_view_layers():
            for block in made:
                block.user_remap(block.override_library.reference)
            bpy.data.batch_remove(made)
