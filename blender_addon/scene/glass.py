"""Lets the sun through window glass, which in Cycles stops it.

A node group goes in front of the material's output. It acts only under a world that lights a room, so other scenes with
the same material render as before. The camera sees the artist's own glass in Cycles, and a thin clear pane in EEVEE.
"""

import bpy
from bpy.types import Material, Node, NodeTree, World

from ..room import materials
from . import world
from .nodes import Graph

SWITCH = "panfusion_lights_room"  # a property of the world, which the nodes read
_KEY = "glass"  # in a world's record
_HAD_SHADOWS = "had_transparent_shadows"


def _group() -> NodeTree:
    if tree := next((one for one in bpy.data.node_groups if materials.GLASS_NODE in one and not one.library), None):
        return tree
    tree = bpy.data.node_groups.new("PanFusion Sun Through Glass", "ShaderNodeTree")
    tree[materials.GLASS_NODE] = True
    tree.interface.new_socket("Glass", socket_type="NodeSocketShader")
    tree.interface.new_socket("Tint", socket_type="NodeSocketColor")
    for engine in ("Cycles", "EEVEE"):
        tree.interface.new_socket(engine, in_out="OUTPUT", socket_type="NodeSocketShader")
    g = Graph(tree)
    glass, tint = g.node("NodeGroupInput").outputs[:2]
    is_on = g.node("Attribute", attribute_type="VIEW_LAYER", attribute_name=SWITCH).outputs[2]
    clear = g("BsdfTransparent", tint)
    # Rays that have bounced must pass straight too, or the light would be counted twice.
    is_light = g.any_of(*map(g.light_path, ("Is Shadow Ray", "Is Diffuse Ray", "Diffuse Depth", "Glossy Depth")))
    pane = g("MixShader", 0.04, clear, g("BsdfAnisotropic", (1, 1, 1, 1), 0))
    for_eevee = g("MixShader", g.light_path("Is Shadow Ray"), pane, clear)
    cycles = g("MixShader", g.math("MULTIPLY", is_on, is_light), glass, clear)
    g.node("NodeGroupOutput", cycles, g("MixShader", is_on, glass, for_eevee))
    return tree


def _node_in(material: Material) -> Node | None:
    nodes = material.node_tree.nodes if material.node_tree else ()
    return next(
        (node for node in nodes if node.type == "GROUP" and materials.GLASS_NODE in (node.node_tree or ())), None
    )


def _insert(material: Material) -> None:
    output = materials.output_of(material)
    if output is None or not output.inputs[0].is_linked:
        return
    tint = 0.94 * materials.describe(material).refracted ** 0.5  # a pane has two faces
    g = Graph(material.node_tree)
    node = g.node("Group", output.inputs[0].links[0].from_socket, (*tint, 1), node_tree=_group())
    node.location = (output.location.x, output.location.y + 200)
    node[_HAD_SHADOWS] = material.use_transparent_shadow
    material.use_transparent_shadow = True
    g.tree.links.new(node.outputs[0], output.inputs[0])
    if g.tree.get_output_node("EEVEE") == output:
        own = g.node("OutputMaterial", node.outputs[1], target="EEVEE")
        own.location = (output.location.x + 220, output.location.y + 200)
        own[materials.GLASS_NODE] = True


def _remove(material: Material, node: Node) -> None:
    tree = material.node_tree
    for link in list(node.outputs[0].links) if node.inputs[0].is_linked else ():
        tree.links.new(node.inputs[0].links[0].from_socket, link.to_socket)
    material.use_transparent_shadow = bool(node.get(_HAD_SHADOWS, True))
    for added in [node, *(one for one in tree.nodes if materials.GLASS_NODE in one)]:
        tree.nodes.remove(added)


def record(source: World, panes: list[Material]) -> None:
    """Note which glass a world's light comes through."""
    source[SWITCH] = 1.0
    source[world.RECORD][_KEY] = {str(index): material for index, material in enumerate(panes)}


def of(source: World | None) -> set[Material]:
    panes = source[world.RECORD].get(_KEY, {}) if source and world.is_generated(source) else {}
    return set(filter(None, panes.values()))


def update() -> None:
    """Have the node group in the glass that some scene's world needs, and in no other."""
    wanted = {material for scene in bpy.data.scenes for material in of(scene.world)}
    for material in bpy.data.materials:
        node = None if material.library else _node_in(material)
        if node is None and material in wanted and not material.library:
            _insert(material)
        elif node is not None and material not in wanted:
            _remove(material, node)
    bpy.data.batch_remove([one for one in bpy.data.node_groups if materials.GLASS_NODE in one and not one.users])
