"""The mesh of an explorable world.

It is in the scene for as long as its world is, and follows the world's controls.
"""

import tempfile
from pathlib import Path

import bpy
from bpy.types import Collection, Image, Material, Mesh, World

from ..link import Problem
from . import attached, controls
from .nodes import Graph, drive, empty_tree


def of(source: World | None) -> Collection | None:
    """A world's collection, or None if it is not explorable."""
    return attached.of(source, attached.PLACE)


def check_importer() -> None:
    if "gltf" not in dir(bpy.ops.import_scene):
        raise Problem(
            "This needs Blender's glTF add-on. Turn on 'glTF 2.0 format' in Preferences > Add-ons"
        )


def read_meshes(glb: bytes) -> list[Mesh]:
    """In metres.

    The importer changes the selection and the mode, so it is given a scene of its own.
    """
    kinds = (
        bpy.data.objects,
        bpy.data.materials,
        bpy.data.images,
        bpy.data.scenes,
        bpy.data.collections,
    )
    before = {one for kind in kinds for one in kind}
    scratch = bpy.data.scenes.new("PanFusion Import")
    layer = scratch.view_layers[0]
    try:
        with (
            tempfile.TemporaryDirectory() as folder,
            bpy.context.temp_override(scene=scratch, view_layer=layer),
        ):
            path = Path(folder, "scene.glb")
            path.write_bytes(glb)
            bpy.ops.import_scene.gltf(filepath=str(path), import_pack_images=False)
        return [
            thing.data for thing in bpy.data.objects if thing not in before and thing.type == "MESH"
        ]
    finally:
        bpy.data.batch_remove([one for kind in kinds for one in kind if one not in before])


def _material(source: World, image: Image, *, is_light: bool) -> Material:
    material = bpy.data.materials.new("PanFusion Lights" if is_light else "PanFusion Surfaces")
    material.cycles.emission_sampling = "FRONT_BACK" if is_light else "NONE"
    g = Graph(empty_tree(material))
    grade = g.node(
        "Group", g("TexImage", image=image, extension="EXTEND"), node_tree=controls.group("Grade")
    )
    g.node("OutputMaterial", g("Emission", grade.outputs[0]))
    sockets = dict(zip(controls.GRADE, grade.inputs, strict=False))
    for name in ("exposure", "temperature", "background"):
        drive(sockets[name], "default_value", -1, "x", x=controls.source(source, name))
    return material


def attach(source: World, meshes: list[Mesh], image: Image, metres: float) -> None:
    """Give a world its meshes. They stand around the point that its panorama was taken from."""
    for mesh in meshes:
        mesh.materials.clear()
        material = _material(source, image, is_light=mesh.name.startswith("lights"))
        mesh.materials.append(material)
        thing = attached.add(source, attached.PLACE, material.name, mesh)
        thing.scale = (1 / metres,) * 3
        thing.hide_select = True  # or it would take every click that misses another object
        attached.follow_panorama(thing, source)
