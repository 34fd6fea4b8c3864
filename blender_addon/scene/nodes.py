"""Builds shader nodes and drivers. Sockets are found by their place, since their names get translated."""

from functools import partial, reduce
from typing import Any

import bpy


def empty_tree(owner: Any) -> Any:
    """A world's or a material's nodes, cleared."""
    if bpy.app.version < (5, 0):
        owner.use_nodes = True
    owner.node_tree.nodes.clear()
    return owner.node_tree


class Graph:
    """Adds nodes in rows from left to right. Every input is a socket, a value, or None to leave it alone."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree

    def node(self, kind: str, *inputs: Any, **settings: Any) -> Any:
        count, node = len(self.tree.nodes), self.tree.nodes.new(kind if "Node" in kind else f"ShaderNode{kind}")
        node.location = (count % 8 * 220, count // 8 * -320)
        for name, value in settings.items():
            setattr(node, name, value)
        for socket, source in zip([one for one in node.inputs if one.enabled], inputs, strict=False):
            if isinstance(source, bpy.types.NodeSocket):
                self.tree.links.new(source, socket)
            elif source is not None:
                socket.default_value = source
        return node

    def __call__(self, kind: str, *inputs: Any, **settings: Any) -> Any:
        """A new node's first output."""
        return next(socket for socket in self.node(kind, *inputs, **settings).outputs if socket.enabled)

    def math(self, operation: str, *inputs: Any) -> Any:
        return self("Math", *inputs, operation=operation)

    def vector(self, operation: str, *inputs: Any) -> Any:
        return self("VectorMath", *inputs, operation=operation)

    def mix(self, factor: Any, first: Any, second: Any) -> Any:
        return self("Mix", factor, first, second, data_type="VECTOR")

    def is_camera_ray(self) -> Any:
        return self("LightPath")

    def light_path(self, identifier: str) -> bpy.types.NodeSocket:
        """Blender 5 put new outputs among the old, so these are found by identifier, which is not translated."""
        return next(socket for socket in self.node("LightPath").outputs if socket.identifier == identifier)

    def any_of(self, *values: bpy.types.NodeSocket) -> bpy.types.NodeSocket:
        """1 if any of them is above 0."""
        return self.math("GREATER_THAN", reduce(partial(self.math, "ADD"), values), 0)


def drive(owner: Any, path: str, index: int, expression: str, **variables: tuple[Any, str]) -> None:
    """Each variable is a data-block and a path. The expression must be simple enough to run without Python."""
    owner.driver_remove(path, index)
    driver = owner.driver_add(path, index).driver
    for name, (block, source) in variables.items():
        variable = driver.variables.new()
        variable.name, target = name, variable.targets[0]
        target.id_type, target.id, target.data_path = block.id_type, block, source
    driver.expression = expression
