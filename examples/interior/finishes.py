"""Procedural materials."""

import bpy
from bpy.types import Material, Node, NodeSocket

Colour = tuple[float, float, float]


def _principled(name: str, colour: Colour, roughness: float) -> tuple[Material, Node]:
    material = bpy.data.materials.new(name)
    material.use_nodes = True
    material.diffuse_color = (*colour, 1)
    node = next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")
    _input(node, "Base Color").default_value = (*colour, 1)
    _input(node, "Roughness").default_value = roughness
    return material, node


def _input(node: Node, identifier: str) -> NodeSocket:
    return next(socket for socket in node.inputs if socket.identifier == identifier)


def _node(material: Material, kind: str, inputs: dict[str, object], **settings: object) -> Node:
    node = material.node_tree.nodes.new(f"ShaderNode{kind}")
    for name, value in settings.items():
        setattr(node, name, value)
    for identifier, value in inputs.items():
        if isinstance(value, NodeSocket):
            material.node_tree.links.new(value, _input(node, identifier))
        else:
            _input(node, identifier).default_value = value
    return node


def _noise(material: Material, scale: tuple[float, float, float]) -> NodeSocket:
    position = _node(material, "NewGeometry", {}).outputs[0]
    stretched = _node(material, "Mapping", {"Vector": position, "Scale": scale}).outputs[0]
    return _node(material, "TexNoise", {"Vector": stretched, "Scale": 1, "Detail": 3}).outputs[0]


def _shade(
    material: Material, surface: Node, colour: Colour | NodeSocket, factor: NodeSocket, dark: float
) -> None:
    first = colour if isinstance(colour, NodeSocket) else (*colour, 1)
    inputs = {
        "Factor_Float": factor,
        "A_Color": first,
        "B_Color": (dark, dark * 0.95, dark * 0.9, 1),
    }
    mix = _node(material, "Mix", inputs, data_type="RGBA", blend_type="MULTIPLY")
    material.node_tree.links.new(mix.outputs[2], _input(surface, "Base Color"))


def paint(name: str, colour: Colour, roughness: float = 0.7, metallic: float = 0) -> Material:
    material, surface = _principled(name, colour, roughness)
    _input(surface, "Metallic").default_value = metallic
    return material


def fabric(name: str, colour: Colour) -> Material:
    material, surface = _principled(name, colour, 0.95)
    _input(surface, "Specular IOR Level").default_value = 0.1
    _shade(material, surface, colour, _noise(material, (90, 90, 90)), 0.6)
    return material


def wood(name: str, colour: Colour) -> Material:
    material, surface = _principled(name, colour, 0.42)
    _shade(material, surface, colour, _noise(material, (2, 40, 40)), 0.45)
    return material


def boards(name: str, colour: Colour) -> Material:
    material, surface = _principled(name, colour, 0.36)
    inputs = {
        "Vector": _node(material, "NewGeometry", {}).outputs[0],
        "Color1": (*colour, 1),
        "Color2": (*(0.74 * channel for channel in colour), 1),
        "Mortar": (*(0.25 * channel for channel in colour), 1),
        "Scale": 1,
        "Mortar Size": 0.002,
        "Brick Width": 1.7,
        "Row Height": 0.16,
    }
    planks = _node(material, "TexBrick", inputs, offset=0.37)
    _shade(material, surface, planks.outputs[0], _noise(material, (1.5, 35, 1)), 0.55)
    return material


def glass() -> Material:
    material, surface = _principled("Glass", (1, 1, 1), 0)
    _input(surface, "Transmission Weight").default_value = 1
    return material


def sheer() -> Material:
    material, surface = _principled("Sheer", (0.85, 0.83, 0.8), 0.9)
    glow = _node(material, "BsdfTranslucent", {"Color": (0.85, 0.83, 0.8, 1)})
    cloth = _node(
        material, "MixShader", {"Shader": surface.outputs[0], "Shader_001": glow.outputs[0]}
    )
    clear = _node(material, "BsdfTransparent", {})
    weave = _node(
        material, "MixShader", {"Shader": cloth.outputs[0], "Shader_001": clear.outputs[0]}
    )
    weave.inputs[0].default_value = 0.4
    material.node_tree.links.new(
        weave.outputs[0], material.node_tree.get_output_node("ALL").inputs[0]
    )
    return material
