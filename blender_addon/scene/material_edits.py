"""Two changes to the artist's materials: window glass lets the sun through, and a lawn does not
turn the room green.

Each is a node group in front of the material's output. It acts only under a world that lights a
room, so other scenes with the same material render as before. In Cycles, the camera sees the
material as the artist made it.
"""

import re
from collections.abc import Callable
from enum import Enum

import bpy
from bpy.types import Material, Node, NodeSocket, NodeTree, Scene, World

from ..light import LUMA
from ..room import materials
from . import world
from .nodes import Graph
from .sharing import objects_in

SWITCH = "panfusion_lights_room"  # a property of the world, which the nodes read
_HAD_SHADOWS = "had_transparent_shadows"


class Edit(Enum):
    """The values are keys of a world's record."""

    GLASS = "glass"
    LAWN = "lawn"


def _glass(g: Graph, own: NodeSocket, tint: NodeSocket, is_on: NodeSocket) -> list[NodeSocket]:
    """For Cycles, where refraction stops the sun, and for EEVEE, where it would not show the view."""
    clear = g("BsdfTransparent", tint)
    # Rays that have bounced must pass straight too, or the light would be counted twice.
    is_light = g.any_of(
        *map(g.light_path, ("Is Shadow Ray", "Is Diffuse Ray", "Diffuse Depth", "Glossy Depth"))
    )
    through = g("BsdfTransparent", g.vector("SCALE", tint, 0.96))  # each face reflects the rest
    return [
        g("MixShader", g.math("MULTIPLY", is_on, is_light), own, through),
        g("MixShader", is_on, own, clear),
    ]


def _lawn(g: Graph, own: NodeSocket, grey: NodeSocket, is_on: NodeSocket) -> list[NodeSocket]:
    is_bounce = g.math("MULTIPLY", is_on, g.light_path("Is Diffuse Ray"))
    return [g("MixShader", is_bounce, own, g("BsdfDiffuse", grey))]


_Build = Callable[[Graph, NodeSocket, NodeSocket, NodeSocket], list[NodeSocket]]
_GROUPS: dict[Edit, tuple[str, _Build]] = {
    Edit.GLASS: ("PanFusion Sun Through Glass", _glass),
    Edit.LAWN: ("PanFusion Grey Bounce", _lawn),
}


def _group(edit: Edit) -> NodeTree:
    for tree in bpy.data.node_groups:
        if tree.get(materials.EDIT) == edit.value and not tree.library:
            return tree
    name, build = _GROUPS[edit]
    tree = bpy.data.node_groups.new(name, "ShaderNodeTree")
    tree[materials.EDIT] = edit.value
    tree.interface.new_socket("Surface", socket_type="NodeSocketShader")
    tree.interface.new_socket("Colour", socket_type="NodeSocketColor")
    g = Graph(tree)
    own, colour = g.node("NodeGroupInput").outputs[:2]
    is_on = g.node("Attribute", attribute_type="VIEW_LAYER", attribute_name=SWITCH).outputs[2]
    outputs = build(g, own, colour, is_on)
    for label in ("Surface", "For EEVEE")[: len(outputs)]:
        tree.interface.new_socket(label, in_out="OUTPUT", socket_type="NodeSocketShader")
    g.node("NodeGroupOutput", *outputs)
    return tree


def _node_in(material: Material) -> Node | None:
    nodes = material.node_tree.nodes if material.node_tree else ()
    return next(
        (
            node
            for node in nodes
            if node.type == "GROUP" and materials.EDIT in (node.node_tree or ())
        ),
        None,
    )


def _insert(material: Material, edit: Edit) -> None:
    output = materials.output_of(material)
    if output is None or not output.inputs[0].is_linked:
        return
    surface = materials.describe(material, reads_images=True)
    colour = surface.refracted if edit is Edit.GLASS else [surface.albedo @ LUMA] * 3
    g = Graph(material.node_tree)
    node = g.node(
        "Group", output.inputs[0].links[0].from_socket, (*colour, 1), node_tree=_group(edit)
    )
    node.location = (output.location.x, output.location.y + 200)
    node[_HAD_SHADOWS] = material.use_transparent_shadow
    g.tree.links.new(node.outputs[0], output.inputs[0])
    if edit is Edit.GLASS:
        material.use_transparent_shadow = True
        if g.tree.get_output_node("EEVEE") == output:
            for_eevee = g.node("OutputMaterial", node.outputs[1], target="EEVEE")
            for_eevee.location = (output.location.x + 220, output.location.y + 200)
            for_eevee[materials.EDIT] = True


def _remove(material: Material, node: Node) -> None:
    tree = material.node_tree
    if node.inputs[0].is_linked:
        for link in list(node.outputs[0].links):
            tree.links.new(node.inputs[0].links[0].from_socket, link.to_socket)
    material.use_transparent_shadow = bool(node.get(_HAD_SHADOWS, True))
    for added in [node, *(one for one in tree.nodes if materials.EDIT in one)]:
        tree.nodes.remove(added)


def record(source: World, edit: Edit, edited: list[Material]) -> None:
    """Note the materials that a world needs changed."""
    source[SWITCH] = 1.0
    source[world.RECORD][edit.value] = {
        str(index): material for index, material in enumerate(edited)
    }


def needed_by(source: World | None) -> dict[Material, Edit]:
    stored = source[world.RECORD] if source and world.is_generated(source) else {}
    return {
        material: edit
        for edit in Edit
        for material in stored.get(edit.value, {}).values()
        if material
    }


def find_again(scene: Scene, source: World) -> None:
    """An appended world brings copies of its materials, such as Glass.001.

    The scene's own are known by their names.
    """
    needed = needed_by(source)
    if not needed or source.library:
        return
    used = {
        slot.material
        for thing in objects_in(scene)
        for slot in thing.material_slots
        if slot.material
    }
    for edit in Edit:
        edited = [material for material, its_edit in needed.items() if its_edit is edit]
        missing = {_stem(material) for material in edited if material not in used}
        record(
            source, edit, edited + [one for one in used - needed.keys() if _stem(one) in missing]
        )


def _stem(material: Material) -> str:
    return re.sub(r"\.\d{3}$", "", material.name)


def update() -> None:
    """Make the changes that some scene's world needs, and take back all others."""
    wanted = {
        material: edit
        for scene in bpy.data.scenes
        for material, edit in needed_by(scene.world).items()
    }
    for material in bpy.data.materials:
        if material.library:
            continue
        node = _node_in(material)
        if node is None and material in wanted:
            _insert(material, wanted[material])
        elif node is not None and material not in wanted:
            _remove(material, node)
    bpy.data.batch_remove(
        [one for one in bpy.data.node_groups if materials.EDIT in one and not one.users]
    )
