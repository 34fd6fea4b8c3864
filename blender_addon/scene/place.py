"""The mesh of an explorable world. It is in the scene for as long as its world is, and follows the world's controls."""

import tempfile
from pathlib import Path
from typing import Any

import bpy

from ..link import Problem
from ..room.geometry import HELPER
from . import controls, world
from .nodes import Graph, drive, empty_tree

KEY = "place"  # in a world's record


def of(source: Any) -> Any:
    """A world's collection, or None if it is not explorable."""
    return source[world.RECORD].get(KEY) if world.is_generated(source) else None


def check_importer() -> None:
    if "gltf" not in dir(bpy.ops.import_scene):
        raise Problem("This needs Blender's glTF add-on. Turn on 'glTF 2.0 format' in Preferences > Add-ons")


def read_meshes(glb: bytes) -> list[Any]:
    """In metres. The importer changes the selection and the mode, so it is given a scene of its own."""
    kinds = (bpy.data.objects, bpy.data.materials, bpy.data.images, bpy.data.scenes, bpy.data.collections)
    before = {one for kind in kinds for one in kind}
    scratch = bpy.data.scenes.new("PanFusion Import")
    layer = scratch.view_layers[0]
    try:
        with tempfile.TemporaryDirectory() as folder, bpy.context.temp_override(scene=scratch, view_layer=layer):
            (path := Path(folder, "scene.glb")).write_bytes(glb)
            bpy.ops.import_scene.gltf(filepath=str(path), import_pack_images=False)
        return [thing.data for thing in bpy.data.objects if thing not in before and thing.type == "MESH"]
    finally:
        bpy.data.batch_remove([one for kind in kinds for one in kind if one not in before])


def _material(source: Any, image: Any, *, is_light: bool) -> Any:
    material = bpy.data.materials.new("PanFusion Lights" if is_light else "PanFusion Surfaces")
    material.cycles.emission_sampling = "FRONT_BACK" if is_light else "NONE"
    g = Graph(empty_tree(material))
    grade = g.node("Group", g("TexImage", image=image, extension="EXTEND"), node_tree=controls.group("Grade"))
    g.node("OutputMaterial", g("Emission", grade.outputs[0]))
    sockets = dict(zip(controls.GRADE, grade.inputs, strict=False))
    for name in ("exposure", "temperature", "background"):
        drive(sockets[name], "default_value", -1, "x", x=controls.source(source, name))
    return material


def attach(source: Any, meshes: list[Any], image: Any, metres: float) -> None:
    """Give a world its meshes. They stand around the point that its panorama was taken from."""
    collection = source[world.RECORD][KEY] = bpy.data.collections.new("PanFusion Place")
    (_, foot), height = controls.source(source, "foot"), controls.source(source, "height")
    for mesh in meshes:
        mesh.materials.clear()
        mesh.materials.append(material := _material(source, image, is_light=mesh.name.startswith("lights")))
        collection.objects.link(thing := bpy.data.objects.new(material.name, mesh))
        thing[HELPER], thing.scale, thing.lightgroup = 1.0, (1 / metres,) * 3, source.lightgroup
        thing.hide_select = True  # or it would take every click that misses another object
        drive(thing, "rotation_euler", 2, "r", r=controls.source(source, "rotation"))
        for axis in range(3):
            drive(thing, "location", axis, "x" + "+h" * (axis == 2), x=(source, f"{foot}[{axis}]"), h=height)


def show(scene: Any) -> None:
    """Have the place of the scene's world in the scene, and no other."""
    wanted, places = of(scene.world), set(map(of, bpy.data.worlds))
    for parent in (scene.collection, *scene.collection.children_recursive):
        for child in list(parent.children):
            if child in places and child != wanted and not parent.library:
                parent.children.unlink(child)
    if wanted is not None and wanted not in scene.collection.children_recursive:
        scene.collection.children.link(wanted)


def delete(source: Any) -> None:
    """Unless a copy of the world has the same place."""
    if (collection := of(source)) is None or sum(of(one) == collection for one in bpy.data.worlds) > 1:
        return
    things = [thing for thing in collection.objects if HELPER in thing and len(thing.users_collection) == 1]
    meshes = {thing.data for thing in things}
    materials = {material for mesh in meshes for material in mesh.materials if material and material.node_tree}
    images = {node.image for one in materials for node in one.node_tree.nodes if getattr(node, "image", None)}
    del source[world.RECORD][KEY]
    bpy.data.batch_remove(things)
    if collection.all_objects or collection.children:  # the artist's own are in it
        bpy.context.scene.collection.children.link(collection)
    else:
        bpy.data.collections.remove(collection)
    for blocks in (meshes, materials, images):
        bpy.data.batch_remove([one for one in blocks if not one.users])
