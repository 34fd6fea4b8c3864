"""Builds shader nodes and drivers.

Sockets are found by their place, since their names get translated.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Literal, TypeAlias

import bpy
import numpy as np
from bpy.types import ID, FCurve, Material, Node, NodeSocket, NodeTree, World, bpy_struct

# What a node's input is given.
Source: TypeAlias = NodeSocket | float | str | tuple[float, ...] | np.ndarray | ID | None

_DRIVEN_AS = "panfusion_name"  # a node's own property: the name that drivers know it by


def empty_tree(owner: World | Material) -> NodeTree:
    """A world's or a material's nodes, cleared."""
    if bpy.app.version < (5, 0):
        owner.use_nodes = True
    owner.node_tree.nodes.clear()
    return owner.node_tree


class Graph:
    """Adds nodes in rows from left to right.

    Every input is a socket, a value, or None to leave it alone.
    """

    def __init__(self, tree: NodeTree) -> None:
        self.tree = tree

    def node(self, kind: str, *inputs: Source, **settings: object) -> Node:
        count = len(self.tree.nodes)
        node = self.tree.nodes.new(kind if "Node" in kind else f"ShaderNode{kind}")
        node.location = (count % 8 * 220, count // 8 * -320)
        for name, value in settings.items():
            setattr(node, name, value)
        for socket, source in zip(
            [one for one in node.inputs if one.enabled], inputs, strict=False
        ):
            if isinstance(source, bpy.types.NodeSocket):
                self.tree.links.new(source, socket)
            elif source is not None:
                socket.default_value = source
        return node

    def __call__(self, kind: str, *inputs: Source, **settings: object) -> NodeSocket:
        """A new node's first output."""
        return next(
            socket for socket in self.node(kind, *inputs, **settings).outputs if socket.enabled
        )

    def math(self, operation: str, *inputs: Source) -> NodeSocket:
        return self("Math", *inputs, operation=operation)

    def vector(self, operation: str, *inputs: Source) -> NodeSocket:
        return self("VectorMath", *inputs, operation=operation)

    def mix(self, factor: Source, first: Source, second: Source) -> NodeSocket:
        return self("Mix", factor, first, second, data_type="VECTOR")

    def is_camera_ray(self) -> NodeSocket:
        return self("LightPath")

    def light_path(self, identifier: str) -> bpy.types.NodeSocket:
        """Blender 5 put new outputs among the old, so these are found by identifier, which is not
        translated.
        """
        return next(
            socket for socket in self.node("LightPath").outputs if socket.identifier == identifier
        )

    def any_of(self, *values: bpy.types.NodeSocket) -> bpy.types.NodeSocket:
        """1 if any of them is above 0."""
        return self.math("GREATER_THAN", reduce(partial(self.math, "ADD"), values), 0)


@dataclass(frozen=True)
class Lookup:
    """A driver's variable that is read from the scene or the view layer that is being rendered."""

    start: Literal["ACTIVE_SCENE", "ACTIVE_VIEW_LAYER"]
    path: str
    fallback: float = 0  # where the path leads nowhere


Variable = tuple[ID, str] | Lookup  # the first is a data-block and a path


def input_variable(world: World, socket: NodeSocket) -> tuple[World, str]:
    """An input of one of a world's nodes, as a driver's variable."""
    socket.node[_DRIVEN_AS] = socket.node.name
    return world, "node_tree." + socket.path_from_id("default_value")


def follow_renames(world: World | None) -> None:
    """Blender leaves some drivers, and since version 5 all, pointing at a node's old name."""
    nodes = world.node_tree.nodes if world and world.node_tree and not world.library else ()
    for node in nodes:
        if node.get(_DRIVEN_AS, node.name) == node.name:
            continue
        old = f'node_tree.nodes["{bpy.utils.escape_identifier(node[_DRIVEN_AS])}"]'
        node[_DRIVEN_AS] = node.name
        trees = [one.node_tree for one in (world, *bpy.data.materials) if one and one.node_tree]
        for curve in drivers_in([*bpy.data.objects, *bpy.data.lights, *trees]):
            for variable in curve.driver.variables:
                target = variable.targets[0]
                if target.id == world and target.data_path.startswith(old):
                    target.data_path = (
                        f"node_tree.{node.path_from_id()}{target.data_path.removeprefix(old)}"
                    )


def drivers_in(blocks: Iterable[ID]) -> Iterator[FCurve]:
    for block in blocks:
        if block.animation_data:
            yield from block.animation_data.drivers


def driver_of(owner: bpy_struct, path: str, index: int = -1) -> FCurve | None:
    animation = owner.id_data.animation_data
    return (
        animation.drivers.find(owner.path_from_id(path), index=max(index, 0)) if animation else None
    )


def undrive(owner: bpy_struct, path: str) -> None:
    if driver_of(owner, path) is not None:
        owner.driver_remove(path)
        animation = owner.id_data.animation_data
        if not (animation.drivers or animation.action or animation.nla_tracks):
            owner.id_data.animation_data_clear()


def drive(owner: bpy_struct, path: str, index: int, expression: str, **variables: Variable) -> None:
    """The expression must be simple enough to run without Python."""
    owner.driver_remove(path, index)
    driver = owner.driver_add(path, index).driver
    for name, source in variables.items():
        variable = driver.variables.new()
        variable.name = name
        if isinstance(source, Lookup):
            variable.type = "CONTEXT_PROP"
            target = variable.targets[0]
            target.context_property = source.start
            target.data_path = source.path
            target.use_fallback_value = True
            target.fallback_value = source.fallback
        else:
            target = variable.targets[0]
            target.id_type = source[0].id_type
            target.id, target.data_path = source
    driver.expression = expression
