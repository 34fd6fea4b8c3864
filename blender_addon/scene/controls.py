"""The two node groups around a world's texture.

Their inputs are the controls, so those are live and take keyframes.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import bpy
from bpy.types import Image, Light, Material, Node, NodeSocket, NodeTree, World
from mathutils import Color

from ..light import LUMA
from ..light.meter import SATURATION
from .nodes import Graph, Variable, drive, input_variable

MARK = "panfusion_group"
NEUTRAL = 6500  # kelvin
# A channel's log gain for each unit of 1 / kelvin: a fit to black bodies from 2500 K up.
WARMTH = (4200, 0, -6000)
UNLIMITED = 1e9
# The radius of EEVEE's sun. It makes its own sun lamp of that, with sharp shadows.
DISC = math.radians(3)
MAX_SEEN = 8  # what a blurred or projected picture shows of a light, which would otherwise be noise


@dataclass(frozen=True)
class Input:
    label: str
    default: float | tuple[float, ...]
    low: float = -1e9
    high: float = 1e9
    subtype: str = "NONE"
    hidden: bool = False  # it is always linked


# A .blend holds these in this order, so new ones go at the end.
AIM = {
    "vector": Input("Vector", (0, 0, 0), hidden=True),
    "rotation": Input("Rotation", 0.0, subtype="ANGLE"),
    "blur": Input("Blur", 0.0, 0, 1, "FACTOR"),
    "ground": Input("Ground", 0.0, 0, 1, "FACTOR"),
    "foot": Input("Floor Point", (0, 0, 0), subtype="TRANSLATION"),
    "height": Input("Height", 1.6, 0.001, subtype="DISTANCE"),
    "radius": Input("Radius", 30.0, 0.01, subtype="DISTANCE"),
}
GRADE = {
    "colour": Input("Colour", (0, 0, 0), hidden=True),
    "looking": Input("Direction", (0, 0, 0), hidden=True),
    "soft": Input("Soft", 0.0, hidden=True),
    "exposure": Input("Exposure", 0.0, -20, 20),
    "temperature": Input("Temperature", float(NEUTRAL), 2000, 20_000),
    "background": Input("Background", 1.0, 0, 100),
    "sun_out": Input("Sun Taken Out", 0.0, 0, 1, "FACTOR"),
    "sun": Input("Sun Direction", (0, 0, 1)),
    "sun_reach": Input("Sun Reach", 1.0),  # the cosine of its cone
    "sun_floor": Input("Sun Floor", 0.0),
}
ROOM = {  # more inputs of the Grade group, which a world from before version 0.4 lacks
    "gain": Input("Light Gain", (1, 1, 1)),
    "view": Input("View Gain", 1.0),
    "indoors": Input("Lights a Room", 0.0, 0, 1, "FACTOR"),
    "caustics": Input("Light Through Glass", 1.0, 0, 1, "FACTOR"),
    # Walls do not keep the world's light out in EEVEE, so there it is held between these.
    "eevee_low": Input("EEVEE Least", (0, 0, 0)),
    "eevee_high": Input("EEVEE Most", (UNLIMITED,) * 3),
    "eevee_slant": Input("EEVEE Brighter Side", (0, 0, 0)),
    # EEVEE keeps a world in half floats. A sun that is too bright for those is given to it as a
    # wide disc instead.
    "eevee_sun": Input("EEVEE Sun", (0, 0, 0)),
}


def _grounded(g: Graph, ray: NodeSocket, given: dict[str, NodeSocket]) -> NodeSocket:
    """From where the panorama was taken, towards where a camera ray meets the ground or the dome
    around it.
    """
    camera = g(
        "VectorTransform", (0, 0, 0), vector_type="POINT", convert_from="CAMERA", convert_to="WORLD"
    )
    above = g.vector("SUBTRACT", camera, given["foot"])
    start = g.vector("SUBTRACT", above, g("CombineXYZ", 0, 0, given["height"]))
    falling = g.math("MAXIMUM", g.vector("DOT_PRODUCT", ray, (0, 0, -1)), 1e-6)
    to_ground = g.math(
        "DIVIDE", g.math("MAXIMUM", g.vector("DOT_PRODUCT", above, (0, 0, 1)), 1e-3), falling
    )
    along = g.vector("DOT_PRODUCT", start, ray)
    inside = g.math(
        "SUBTRACT", g.math("POWER", given["radius"], 2), g.vector("DOT_PRODUCT", start, start)
    )
    to_dome = g.math(
        "SUBTRACT",
        g.math("SQRT", g.math("MULTIPLY_ADD", along, along, g.math("MAXIMUM", inside, 0))),
        along,
    )
    return g.vector("ADD", start, g.vector("SCALE", ray, g.math("MINIMUM", to_ground, to_dome)))


def _aim(g: Graph, given: dict[str, NodeSocket]) -> dict[str, NodeSocket]:
    seen = g.is_camera_ray()
    ray = g.vector("NORMALIZE", given["vector"])
    ray = g.vector(
        "NORMALIZE", g.mix(g.math("MULTIPLY", seen, given["ground"]), ray, _grounded(g, ray, given))
    )
    # Each camera ray is turned aside at random, so the blur clears as the render's samples add up.
    first = g.node("TexWhiteNoise", ray).outputs[1]
    scatter = g.vector("SUBTRACT", first, g.node("TexWhiteNoise", first).outputs[1])
    blur = g.math("MULTIPLY", seen, given["blur"])
    ray = g.vector("ADD", ray, g.vector("SCALE", scatter, g.math("MULTIPLY", blur, 0.5)))
    turned = g("VectorRotate", ray, None, given["rotation"], rotation_type="Z_AXIS", invert=True)
    return {"Vector": g.vector("NORMALIZE", turned), "Soft": g.math("GREATER_THAN", blur, 0.01)}


def _is_seen(g: Graph, through_glass: NodeSocket) -> NodeSocket:
    """Whether the camera is looking at the world, rather than something being lit by it."""
    has_bounced = g.any_of(g.light_path("Is Diffuse Ray"), g.light_path("Diffuse Depth"))
    refracted = g.math(
        "MULTIPLY", g.light_path("Is Transmission Ray"), g.math("SUBTRACT", 1, has_bounced)
    )
    return g.any_of(g.is_camera_ray(), g.math("MULTIPLY", refracted, through_glass))


def _neutral(g: Graph, colour: NodeSocket) -> NodeSocket:
    """As bright, but paler, and grey where it was green.

    Else a sky would turn a room blue, and a lawn green.
    """
    red, green, blue = g.node("SeparateXYZ", colour).outputs
    greenness = g.math("DIVIDE", green, g.math("MAXIMUM", g.math("MAXIMUM", red, blue), 1e-9))
    kept = g("MapRange", greenness, 0.95, 1.05, SATURATION, 0)
    return g.mix(kept, g.vector("DOT_PRODUCT", colour, LUMA), colour)


def _with_disc(
    g: Graph, given: dict[str, NodeSocket], light: NodeSocket, in_sun: NodeSocket
) -> NodeSocket:
    """The light with EEVEE's disc in the place of the sun, if the world has one."""
    has_disc = g.math("GREATER_THAN", g.vector("DOT_PRODUCT", given["eevee_sun"], LUMA), 0)
    in_disc = g.math(
        "GREATER_THAN", g.vector("DOT_PRODUCT", given["looking"], given["sun"]), math.cos(DISC)
    )
    disc = g.vector(
        "SCALE",
        given["eevee_sun"],
        g.math("MULTIPLY", in_disc, g.math("SUBTRACT", 1, given["sun_out"])),
    )
    around = g.vector("MINIMUM", light, g.vector("SCALE", given["gain"], given["sun_floor"]))
    spread = g.vector("ADD", around, g.vector("MULTIPLY", disc, given["gain"]))
    return g.mix(g.math("MULTIPLY", has_disc, in_sun), light, spread)


def _grade(g: Graph, given: dict[str, NodeSocket]) -> dict[str, NodeSocket]:
    seen = _is_seen(g, given["indoors"])
    colour = given["colour"]
    in_sun = g.math(
        "GREATER_THAN", g.vector("DOT_PRODUCT", given["looking"], given["sun"]), given["sun_reach"]
    )
    taken = g.math(
        "MULTIPLY", g.math("MULTIPLY", in_sun, given["sun_out"]), g.math("SUBTRACT", 1, seen)
    )
    colour = g.mix(taken, colour, g.vector("MINIMUM", colour, given["sun_floor"]))
    colour = g.mix(given["soft"], colour, g.vector("MINIMUM", colour, (MAX_SEEN,) * 3))
    shift = g.math("SUBTRACT", g.math("DIVIDE", 1, given["temperature"]), 1 / NEUTRAL)
    tint = g(
        "CombineXYZ", *(g.math("EXPONENT", g.math("MULTIPLY", shift, warmth)) for warmth in WARMTH)
    )
    gain = g.math(
        "DIVIDE", g.math("POWER", 2, given["exposure"]), g.vector("DOT_PRODUCT", tint, LUMA)
    )
    gain = g.math("MULTIPLY", gain, g("Mix", seen, 1, given["background"], data_type="FLOAT"))
    is_sun = g.math("SUBTRACT", in_sun, taken)
    paled = g.math("MULTIPLY", given["indoors"], g.math("SUBTRACT", 1, is_sun))
    light = g.vector("MULTIPLY", g.mix(paled, colour, _neutral(g, colour)), given["gain"])
    light = g.vector(
        "SCALE",
        light,
        g("Mix", g.light_path("Is Transmission Ray"), 1, given["caustics"], data_type="FLOAT"),
    )
    for_eevee = _with_disc(g, given, light, in_sun)
    limited = g.vector(
        "MINIMUM", g.vector("MAXIMUM", for_eevee, given["eevee_low"]), given["eevee_high"]
    )
    limited = g.vector(
        "SCALE",
        limited,
        g.math("ADD", 1, g.vector("DOT_PRODUCT", given["looking"], given["eevee_slant"])),
    )
    view = g.vector("SCALE", colour, given["view"])
    grade = g.vector("SCALE", tint, gain)
    return {
        "Colour": g.vector("MULTIPLY", g.mix(seen, light, view), grade),
        "For EEVEE": g.vector("MULTIPLY", g.mix(g.is_camera_ray(), limited, view), grade),
    }


def _tint_expression(channel: int) -> str:
    """What `_grade` multiplies a channel by at temperature t, for a driver."""
    gains = [f"exp({warmth}*(1/t-1/{NEUTRAL}))" for warmth in WARMTH]
    return f"{gains[channel]}/({'+'.join(f'{luma}*{gain}' for luma, gain in zip(LUMA, gains, strict=True))})"


_Build = Callable[[Graph, dict[str, NodeSocket]], dict[str, NodeSocket]]
_GROUPS: dict[str, tuple[dict[str, Input], _Build]] = {
    "Aim": (AIM, _aim),
    "Grade": (GRADE | ROOM, _grade),
}


def group(kind: str) -> NodeTree:
    """The file's own copy of a group, made at the first need."""
    inputs, build = _GROUPS[kind]
    for tree in bpy.data.node_groups:
        is_ours = tree.get(MARK) == kind and not tree.library
        # An older release's group has fewer inputs. Its worlds keep it, and so render as they did.
        if is_ours and sum(
            getattr(one, "in_out", "") == "INPUT" for one in tree.interface.items_tree
        ) >= len(inputs):
            return tree
    tree = bpy.data.node_groups.new(f"PanFusion {kind}", "ShaderNodeTree")
    tree[MARK] = kind
    for one in inputs.values():
        shape = "NodeSocketVector" if isinstance(one.default, tuple) else "NodeSocketFloat"
        tree.interface.new_socket(one.label, socket_type=shape).subtype = one.subtype
        socket = tree.interface.items_tree[-1]  # a new subtype makes it a new class
        socket.default_value = one.default
        socket.min_value = one.low
        socket.max_value = one.high
        socket.hide_value = one.hidden
    g = Graph(tree)
    outputs = build(g, dict(zip(inputs, g.node("NodeGroupInput").outputs, strict=False)))
    for label, socket in outputs.items():
        shape = "NodeSocketVector" if socket.type == "VECTOR" else "NodeSocketFloat"
        tree.interface.new_socket(label, in_out="OUTPUT", socket_type=shape)
    g.node("NodeGroupOutput", *outputs.values())
    return tree


def sample(g: Graph, vector: NodeSocket, image: Image) -> tuple[Node, Node, Node]:
    """The three nodes that show an image along a vector."""
    aim = g.node("Group", vector, node_tree=group("Aim"))
    texture = g.node("TexEnvironment", aim.outputs[0], image=image)
    return aim, texture, g.node("Group", texture.outputs[0], *aim.outputs, node_tree=group("Grade"))


def sockets(owner: World | Material | None) -> dict[str, NodeSocket]:
    """The controls of a world or a material, by name. Empty if it does not have both groups."""
    found: dict[str, NodeSocket] = {}
    if owner is None or owner.node_tree is None:
        return found
    for node in owner.node_tree.nodes:
        if (
            node.type == "GROUP"
            and node.node_tree
            and (kind := node.node_tree.get(MARK)) in _GROUPS
        ):
            found.update(zip(_GROUPS[kind][0], node.inputs, strict=False))
    return found if found.keys() >= (AIM | GRADE).keys() else {}


def source(world: World, name: str) -> tuple[World, str]:
    """A world's control, as a driver's variable."""
    return input_variable(world, sockets(world)[name])


def follow(
    light: Light,
    world: World,
    colour: Iterable[float],
    energy: str,
    variables: Mapping[str, Variable],
    set_driver: Callable[..., None] = drive,
) -> None:
    """Have a lamp follow a world's Exposure and Temperature.

    `colour` is linear Rec.709, and `energy` an expression.
    """
    set_driver(light, "energy", -1, f"{energy}*pow(2,e)", e=source(world, "exposure"), **variables)
    for channel, value in enumerate(Color(colour).from_rec709_linear_to_scene_linear()):
        set_driver(
            light,
            "color",
            channel,
            f"{value:.4f}*{_tint_expression(channel)}",
            t=source(world, "temperature"),
        )
