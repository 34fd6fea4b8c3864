"""Estimates what a material does with light, on average, from its nodes."""

from collections.abc import Callable
from dataclasses import dataclass, field

import bpy
import numpy as np
from bpy.types import Image, Material, Node, NodeSocket

EDIT = "panfusion_edit"  # marks the nodes that the add-on puts into the artist's materials
# Marks the material, and the modifier, that show a panorama on walls.
PROJECTION = "panfusion_walls"
# A surface that lets this much light through is a window or a sheer curtain, and no wall.
CLEAR = 0.25
UNKNOWN = 0.4  # stands for a texture that has not been read

_MATH: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "ADD": np.add,
    "SUBTRACT": np.subtract,
    "MULTIPLY": np.multiply,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "GREATER_THAN": np.greater,
    "LESS_THAN": np.less,
}
_image_colours: dict[tuple[int, str], np.ndarray] = {}


def _grey(value: float) -> np.ndarray:
    return np.full(3, float(value))


@dataclass(frozen=True)
class Surface:
    albedo: np.ndarray = field(default_factory=lambda: _grey(0))
    emission: np.ndarray = field(default_factory=lambda: _grey(0))
    # By glass, which stops the sun in Cycles.
    refracted: np.ndarray = field(default_factory=lambda: _grey(0))
    passed: float = 0  # the share of the light that it lets through in other ways
    is_textured: bool = False

    @property
    def through(self) -> float:
        return min(1.0, self.passed + float(self.refracted.mean()))

    @property
    def is_glass(self) -> bool:
        return bool(self.refracted.mean() > CLEAR)

    @property
    def is_green(self) -> bool:
        red, green, blue = self.albedo
        return bool(green > red and green > 1.4 * blue)

    def scaled(self, weight: float) -> "Surface":
        return Surface(
            self.albedo * weight,
            self.emission * weight,
            self.refracted * weight,
            self.passed * weight,
            self.is_textured,
        )

    def __add__(self, other: "Surface") -> "Surface":
        return Surface(
            albedo=self.albedo + other.albedo,
            emission=self.emission + other.emission,
            refracted=self.refracted + other.refracted,
            passed=self.passed + other.passed,
            is_textured=self.is_textured or other.is_textured,
        )


BARE = Surface(albedo=_grey(0.8))  # how Blender renders a face with no material


def _image_colour(image: Image) -> np.ndarray:
    """Its mean, in linear light."""
    key = image.session_uid, image.filepath
    if key not in _image_colours:
        small = image.copy()
        try:
            small.scale(8, 8)
            pixels = np.array(small.pixels[:]).reshape(64, -1)[:, :3]
            is_encoded = not small.is_float and not small.colorspace_settings.is_data
            _image_colours[key] = (pixels**2.2 if is_encoded else pixels).mean(0) * np.ones(3)
        except RuntimeError:  # its file is missing
            return _grey(UNKNOWN)
        finally:
            bpy.data.images.remove(small)
    return _image_colours[key]


class _Reader:
    """Follows links back from a socket.

    `groups` are the group nodes that the socket lies within, outermost first.
    """

    def __init__(self, reads_images: bool) -> None:
        self._reads_images = reads_images
        self._values: dict[tuple[NodeSocket, tuple[Node, ...]], np.ndarray] = {}
        self.met_texture = False

    def _source(
        self, socket: NodeSocket, groups: tuple[Node, ...]
    ) -> tuple[NodeSocket, tuple[Node, ...]]:
        """The output that feeds an input, past reroutes and groups.

        An input that nothing feeds is its own source.
        """
        while socket.is_linked and (link := socket.links[0]).is_valid and not link.is_muted:
            node = link.from_node
            output = link.from_socket
            tree = node.node_tree if node.type == "GROUP" else None
            if node.type == "REROUTE" or (tree and EDIT in tree):
                socket = node.inputs[0]
            elif node.mute and node.internal_links:
                socket = node.internal_links[0].from_socket
            elif tree and (
                ends := [
                    one for one in tree.nodes if one.type == "GROUP_OUTPUT" and one.is_active_output
                ]
            ):
                socket = ends[0].inputs[list(node.outputs).index(output)]
                groups = (*groups, node)
            elif node.type == "GROUP_INPUT" and groups:
                socket = groups[-1].inputs[list(node.outputs).index(output)]
                groups = groups[:-1]
            else:
                return output, groups
        return socket, groups

    def value(self, socket: NodeSocket, groups: tuple[Node, ...]) -> np.ndarray:
        """A colour, or a number as a grey."""
        source, groups = self._source(socket, groups)
        if not source.is_output or source.node.type in ("RGB", "VALUE"):
            return np.resize(np.array(source.default_value, float), 3)
        if (source, groups) not in self._values:
            self._values[source, groups] = self._computed(source, groups)
        return self._values[source, groups]

    def _computed(self, output: NodeSocket, groups: tuple[Node, ...]) -> np.ndarray:
        node = output.node
        inputs = [one for one in node.inputs if one.enabled]
        self.met_texture |= node.type.startswith("TEX_")
        if node.type == "TEX_IMAGE":
            if output.identifier == "Alpha":
                return _grey(1)
            return (
                _image_colour(node.image) if node.image and self._reads_images else _grey(UNKNOWN)
            )
        if node.type == "LIGHT_PATH":  # the light is what matters, so answer as for a shadow ray
            return _grey(output.identifier == "Is Shadow Ray")
        if node.type in ("FRESNEL", "LAYER_WEIGHT", "NEW_GEOMETRY"):
            return _grey(0.06)
        if node.type == "VALTORGB":
            self.value(inputs[0], groups)
            return np.mean(
                [node.color_ramp.evaluate(place)[:3] for place in (0.3, 0.4, 0.5, 0.6, 0.7)], 0
            )
        if node.type == "MATH" and node.operation in _MATH:
            return 1.0 * _MATH[node.operation](
                self.value(inputs[0], groups), self.value(inputs[1], groups)
            )
        if node.type in ("MIX", "MIX_RGB"):
            factor, first, second = (self.value(one, groups) for one in inputs[:3])
            blended = _MATH[node.blend_type](first, second) if node.blend_type in _MATH else second
            return first + (blended - first) * factor.clip(0, 1)
        # A third is a brick's mortar.
        colours = [self.value(one, groups) for one in inputs if one.type == "RGBA"][:2]
        return np.mean(colours, 0) if colours else _grey(0.5)

    def _principled(self, node: Node, groups: tuple[Node, ...]) -> Surface:
        sockets = {one.identifier: one for one in node.inputs}

        def share(name: str) -> float:
            return float(self.value(sockets[name], groups).mean().clip(0, 1))

        colour = self.value(sockets["Base Color"], groups).clip(0, 1)
        glass = share("Transmission Weight") * (1 - share("Metallic"))
        surface = Surface(
            albedo=(0.03 + 0.96 * colour) * (1 - glass),
            emission=self.value(sockets["Emission Color"], groups)
            * self.value(sockets["Emission Strength"], groups),
            refracted=np.sqrt(colour) * glass,
        )
        return surface.scaled(share("Alpha")) + Surface(passed=1 - share("Alpha"))

    def shader(self, socket: NodeSocket, groups: tuple[Node, ...] = ()) -> Surface:
        output, groups = self._source(socket, groups)
        if not output.is_output:
            return Surface()
        node = output.node
        if output.type != "SHADER":
            return Surface(emission=self.value(socket, groups))
        if node.type == "BSDF_PRINCIPLED":
            return self._principled(node, groups)
        if node.type == "ADD_SHADER":
            return self.shader(node.inputs[0], groups) + self.shader(node.inputs[1], groups)
        if node.type == "MIX_SHADER":
            factor = float(self.value(node.inputs[0], groups).mean().clip(0, 1))
            first, second = (self.shader(one, groups) for one in node.inputs[1:])
            return first.scaled(1 - factor) + second.scaled(factor)
        if not node.inputs or node.inputs[0].type != "RGBA":
            return Surface()
        colour = self.value(node.inputs[0], groups)
        if node.type == "EMISSION":
            return Surface(emission=colour * self.value(node.inputs[1], groups))
        if node.type in ("BSDF_GLASS", "BSDF_REFRACTION"):
            return Surface(refracted=colour.clip(0, 1))
        if node.type in ("BSDF_TRANSPARENT", "BSDF_TRANSLUCENT"):
            return Surface(passed=float(colour.mean()))
        return Surface(albedo=colour.clip(0, 1))


def output_of(material: Material) -> Node | None:
    """The output node that Cycles uses."""
    has_nodes = material.node_tree and (bpy.app.version >= (5, 0) or material.use_nodes)
    return material.node_tree.get_output_node("CYCLES") if has_nodes else None


def is_fog(material: Material | None) -> bool:
    """Whether it has a volume and no surface."""
    output = material and output_of(material)
    return bool(output and output.inputs[1].is_linked and not output.inputs[0].is_linked)


def describe(material: Material | None, *, reads_images: bool = False) -> Surface:
    """Reading images can take long, so without `reads_images` they count as grey."""
    if material is None or PROJECTION in material:
        return BARE
    if (output := output_of(material)) is None:
        return Surface(albedo=np.array(material.diffuse_color[:3]))
    if is_fog(material):
        return Surface(passed=1)
    reader = _Reader(reads_images)
    return reader.shader(output.inputs[0]) + Surface(is_textured=reader.met_texture)
