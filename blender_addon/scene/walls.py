"""Projects the panorama onto the room's walls, from where it was taken. A modifier does it, so nothing is lost."""

from typing import Any

import bpy

from ..link import Problem
from . import controls, world
from .nodes import Graph, drive, empty_tree

MARK = "panfusion_walls"


def _modifiers(thing: Any) -> list[Any]:
    return [one for one in thing.modifiers if one.type == "NODES" and one.node_group and MARK in one.node_group]


def _walls(scene: Any) -> list[Any]:
    return [entry.object for entry in scene.panfusion.stand_ins if entry.object]


def is_projected(scene: Any) -> bool:
    return any(map(_modifiers, _walls(scene)))


def _material(source: Any) -> Any:
    material = bpy.data.materials.new("PanFusion Walls")
    material[MARK] = True
    material.cycles.emission_sampling = "NONE"  # the world does the lighting, through the walls
    g = Graph(empty_tree(material))
    eye = g.node("CombineXYZ")
    aim, _, grade = controls.sample(
        g, g.vector("SUBTRACT", g("NewGeometry"), eye.outputs[0]), world.texture(source).image
    )
    # The world's lights reach a reflection by themselves, so the walls' copy of them is dimmed.
    g.tree.links.new(g.math("SUBTRACT", 1, g.is_camera_ray()), grade.inputs[2])
    g.node("OutputMaterial", g("Emission", grade.outputs[0]))
    for name in ("rotation", "exposure", "temperature", "background"):
        drive(controls.sockets(material)[name], "default_value", -1, "x", x=controls.source(source, name))
    (_, foot), height = controls.source(source, "foot"), controls.source(source, "height")
    for axis, socket in enumerate(eye.inputs):
        drive(socket, "default_value", -1, "x" + "+h" * (axis == 2), x=(source, f"{foot}[{axis}]"), h=height)
    aim.label = "Follows the world"
    return material


def project(scene: Any, enable: bool) -> None:
    if enable and not _walls(scene):
        raise Problem("There are no walls to project onto. Generate in a room, with Let Light Through on")
    if enable:
        world.with_controls(scene.world)
    groups = set()
    for thing in {*_walls(scene), *scene.objects}:  # a wall that was duplicated since has the modifier too
        for modifier in _modifiers(thing):
            groups.add(modifier.node_group)
            thing.modifiers.remove(modifier)
            thing.visible_glossy = thing.visible_transmission = False
    for group in groups:
        if not group.users:
            bpy.data.batch_remove([group, *filter(None, [group[MARK]])])
    if enable:
        group = bpy.data.node_groups.new("PanFusion Walls", "GeometryNodeTree")
        group[MARK] = material = _material(scene.world)
        for way in ("INPUT", "OUTPUT"):
            group.interface.new_socket("Geometry", in_out=way, socket_type="NodeSocketGeometry")
        g = Graph(group)
        g.node("NodeGroupOutput", g("GeometryNodeSetMaterial", g("NodeGroupInput"), None, material))
        for thing in _walls(scene):
            if not thing.library and (modifier := thing.type != "EMPTY" and thing.modifiers.new(group.name, "NODES")):
                modifier.node_group = group
                thing.visible_glossy = thing.visible_transmission = True
