"""Copies the scene's meshes and materials out of Blender."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from bpy.types import Collection, Depsgraph, LayerCollection, Material, Object, Scene
from mathutils import Matrix

from . import materials
from .geometry import Shape, Snapshot, Thing

HELPER = "panfusion_helper"  # marks the objects that the add-on itself adds
# In an object whose ray visibility the add-on has changed: what that was.
OWN_VISIBILITY = "panfusion_visibility"


def metres_of(scene: Scene) -> float:
    """In a unit."""
    return 1 if scene.unit_settings.system == "NONE" else scene.unit_settings.scale_length


def _rendered(layer: LayerCollection) -> Iterator[Object]:
    """The objects under a layer collection that a render includes."""
    if not layer.collection.hide_render:
        if not layer.exclude:
            yield from (thing for thing in layer.collection.objects if not thing.hide_render)
        for child in layer.children:
            yield from _rendered(child)


def _instanced(collection: Collection) -> Iterator[Object]:
    """The objects that a render includes in an instance of a collection."""
    for thing in collection.objects:
        if not thing.hide_render:
            yield thing
            if thing.instance_type == "COLLECTION" and thing.instance_collection:
                yield from _instanced(thing.instance_collection)
    for child in collection.children:
        if not child.hide_render:
            yield from _instanced(child)


def placements(depsgraph: Depsgraph, also: set[Object]) -> Iterator[tuple[Object, Object, Matrix]]:
    """Each evaluated object that renders or that one of `also` shows, with its holder and its
    matrix.

    They last only until the next.
    """
    holders = {*_rendered(depsgraph.view_layer.layer_collection), *also}
    unseen = set(holders)

    @cache
    def hidden_in(collection: Collection) -> set[Object]:
        inner = (
            one.instance_collection
            for one in collection.all_objects
            if one.instance_type == "COLLECTION"
        )
        hidden = set(collection.all_objects).union(*map(hidden_in, filter(None, inner)))
        return hidden - set(_instanced(collection))

    # Curves and text turn up here too, as instances of their evaluated meshes.
    for instance in depsgraph.object_instances:
        holder = (instance.parent if instance.is_instance else instance.object).original
        unseen.discard(holder)
        if holder not in holders or not instance.show_self:
            continue
        collection = holder.instance_type == "COLLECTION" and holder.instance_collection
        if not collection or instance.object.original not in hidden_in(collection):
            yield instance.object, holder, instance.matrix_world
    # Artists hide a ceiling or a wall in the viewport to look in, but it still renders.
    for holder in sorted(unseen, key=lambda thing: thing.name_full):
        thing = holder.evaluated_get(depsgraph)
        yield thing, holder, thing.matrix_world


def _shape(thing: Object) -> Shape | None:
    """In Edit Mode, an object's own evaluated mesh may have no arrays to copy."""
    is_edited = thing.original.mode == "EDIT"
    mesh = thing.to_mesh() if is_edited else thing.data
    shape = Shape(mesh) if len(mesh.polygons) else None
    if is_edited:
        thing.to_mesh_clear()
    return shape


def _is_visible(thing: Object, ray: str) -> bool:
    """As the artist has set it."""
    return bool(thing.get(OWN_VISIBILITY, {}).get(ray, getattr(thing, ray)))


def copy_scene(depsgraph: Depsgraph, chosen: list[Object] | None) -> Snapshot:
    """The meshes of all that renders, and of the objects that the artist chose as the room, if any."""
    picked = set(chosen or ())
    shapes: dict[int, Shape | None] = {}
    slots: dict[int, np.ndarray] = {}
    numbers: dict[Material | None, int] = {None: 0}
    things = []
    for thing, holder, matrix in placements(depsgraph, picked):
        source = thing.original
        if thing.type != "MESH" or HELPER in source:
            continue
        if (key := thing.data.as_pointer()) not in shapes:
            shapes[key] = None if materials.is_fog(source.active_material) else _shape(thing)
        if (shape := shapes[key]) is None:
            continue
        used = [slot.material and slot.material.original for slot in thing.material_slots] or [None]
        used = [None if one is None or materials.PROJECTION in one else one for one in used]
        if (key := hash(tuple(used))) not in slots:
            slots[key] = np.array([numbers.setdefault(one, len(numbers)) for one in used])
        things.append(
            Thing(
                shape=shape,
                matrix=matrix.copy(),
                materials=slots[key],
                source=source.session_uid,
                holder=holder.session_uid,
                is_linked=source.library is not None,
                is_chosen=holder in picked,
                in_collection_instance=holder.instance_type == "COLLECTION",
                casts_shadow=_is_visible(source, "visible_shadow"),
                camera_sees=_is_visible(source, "visible_camera"),
            )
        )
    return Snapshot(
        things=things,
        surfaces=[materials.describe(material) for material in numbers],
        material_ids=[material.session_uid if material else 0 for material in numbers],
        metres=metres_of(depsgraph.scene),
        searching=chosen is None,
    )
