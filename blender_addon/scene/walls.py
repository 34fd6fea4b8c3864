"""Projects the panorama onto the room's walls, from where it was taken.

A modifier does it, so nothing is lost.

If the world has lamps for the panorama's light sources, those and the glowing walls light the room
in the world's place. The light then changes as an object moves about.
"""

import bpy
from bpy.types import Material, NodesModifier, NodeTree, Object, Scene, World

from ..link import Problem
from ..room.geometry import OWN_SLOT
from ..room.materials import PROJECTION
from . import attached, controls, world
from .nodes import Graph, drive, driver_of, empty_tree
from .sharing import Switches, value_in

# Keys of a world's record.
WANTED = "projected"
FLOOR = "floor"  # the radiance above which its lamps take over
CONTACT = 0.8  # times the viewpoint's height: how far an object darkens the surfaces near it


def _modifiers(thing: Object) -> list[NodesModifier]:
    return [
        one
        for one in thing.modifiers
        if one.type == "NODES" and one.node_group and PROJECTION in one.node_group
    ]


def _walls(scene: Scene) -> list[Object]:
    lamps = attached.of(scene.world, attached.LAMPS)
    covers = [thing for thing in lamps.objects if thing.type == "MESH"] if lamps else []
    return [entry.object for entry in scene.panfusion.stand_ins if entry.object] + covers


def can_project(scene: Scene) -> bool:
    return bool(_walls(scene))


def is_projected(scene: Scene) -> bool:
    return any(
        value_in(scene, modifier, "show_render")
        for thing in _walls(scene)
        for modifier in _modifiers(thing)
    )


def _floor(source: World | None) -> float | None:
    return (
        source[world.RECORD].get(FLOOR)
        if source and world.is_generated(source) and not source.library
        else None
    )


def _material(source: World) -> Material:
    material = bpy.data.materials.new("PanFusion Walls")
    material[PROJECTION] = True
    # What is bright enough to need it is left to the lamps or the world.
    material.cycles.emission_sampling = "NONE"
    g = Graph(empty_tree(material))
    eye = g.node("CombineXYZ")
    looking = g.vector("SUBTRACT", g("NewGeometry"), eye.outputs[0])
    aim, texture, grade = controls.sample(g, looking, world.texture(source).image)
    seen = g.is_camera_ray()
    # A reflection gets its lights from elsewhere.
    g.tree.links.new(g.math("SUBTRACT", 1, seen), grade.inputs[2])
    if (floor := _floor(source)) is not None:
        dimmed = g.vector("MINIMUM", texture.outputs[0], (floor,) * 3)
        g.tree.links.new(
            g.mix(g.light_path("Is Diffuse Ray"), texture.outputs[0], dimmed), grade.inputs[0]
        )
    # A glowing surface takes no shadows, so without this an object would seem to float.
    contact = CONTACT * controls.sockets(source)["height"].default_value
    unoccluded = g.node("AmbientOcclusion", None, contact, samples=4).outputs[1]
    shade = g("Mix", seen, 1, g.math("POWER", unoccluded, 1.5), data_type="FLOAT")
    g.node("OutputMaterial", g("Emission", grade.outputs[0], shade))
    for name in ("rotation", "exposure", "temperature", "background"):
        drive(
            controls.sockets(material)[name],
            "default_value",
            -1,
            "x",
            x=controls.source(source, name),
        )
    (_, foot) = controls.source(source, "foot")
    height = controls.source(source, "height")
    for axis, expression in enumerate(("x", "x", "x+h")):
        drive(
            eye.inputs[axis],
            "default_value",
            -1,
            expression,
            x=(source, f"{foot}[{axis}]"),
            h=height,
        )
    aim.label = "Follows the world"
    return material


def _group(source: World) -> NodeTree:
    group = bpy.data.node_groups.new("PanFusion Walls", "GeometryNodeTree")
    group[PROJECTION] = material = _material(source)
    for way in ("INPUT", "OUTPUT"):
        group.interface.new_socket("Geometry", in_out=way, socket_type="NodeSocketGeometry")
    g = Graph(group)
    own = g("GeometryNodeInputMaterialIndex")
    kept = g(
        "GeometryNodeStoreNamedAttribute",
        g("NodeGroupInput"),
        None,
        OWN_SLOT,
        own,
        data_type="INT",
        domain="FACE",
    )
    g.node("NodeGroupOutput", g("GeometryNodeSetMaterial", kept, None, material))
    return group


def _light_from_walls(scene: Scene, enable: bool) -> None:
    if (floor := _floor(scene.world)) is None:
        return
    others = (other for other in bpy.data.scenes if other != scene and other.world == scene.world)
    enable = enable or any(map(is_projected, others))
    # The walls cast no shadows, so Cycles must not aim at the world: it would be counted beside
    # them.
    scene.world.cycles.sampling_method = "NONE" if enable else "AUTOMATIC"
    if brightest := controls.sockets(scene.world).get("eevee_high"):
        brightest.default_value = (floor if enable else controls.UNLIMITED,) * 3


def _show(modifier: NodesModifier, switches: Switches, enable: bool) -> None:
    switches.set(modifier, "show_render", enable)
    switches.set(modifier, "show_viewport", enable)


def _take_off(scene: Scene, switches: Switches) -> None:
    """A modifier that another scene uses stays, for that scene alone."""
    groups = set()
    # A wall that was duplicated since has the modifier too.
    for thing in {*_walls(scene), *scene.objects}:
        if thing.library:
            continue
        for modifier in _modifiers(thing):
            if value_in(scene, modifier, "show_render"):
                for ray in ("visible_diffuse", "visible_glossy", "visible_transmission"):
                    switches.set(thing, ray, False)
            _show(modifier, switches, False)
            if driver_of(modifier, "show_render") is None:
                groups.add(modifier.node_group)
                thing.modifiers.remove(modifier)
    for group in groups:
        if not group.users:
            bpy.data.batch_remove([group, *filter(None, [group[PROJECTION]])])


def _put_on(scene: Scene, switches: Switches) -> None:
    group = _group(scene.world)
    for thing in _walls(scene):
        if not thing.library and (
            modifier := thing.type != "EMPTY" and thing.modifiers.new(group.name, "NODES")
        ):
            modifier.node_group = group
            modifier.show_render = modifier.show_viewport = False
            _show(modifier, switches, True)
            switches.set(thing, "visible_glossy", True)
            switches.set(thing, "visible_transmission", True)
            switches.set(thing, "visible_diffuse", _floor(scene.world) is not None)


def project(scene: Scene, enable: bool) -> None:
    if enable and not can_project(scene):
        raise Problem(
            "There are no walls to project onto. Generate in a painted room, with Let Light "
            "Through on"
        )
    if enable:
        world.controls_of(scene.world)
    switches = Switches(scene)
    _take_off(scene, switches)
    _light_from_walls(scene, enable)
    if not world.lights_room(scene.world):
        attached.show(scene, attached.LAMPS, enable)
    if enable:
        _put_on(scene, switches)
