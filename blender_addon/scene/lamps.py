"""Makes the lamps, the portals and the window covers that go with a world."""

import math

import bpy
import numpy as np
from bpy.types import Object, World
from mathutils import Matrix

from ..light import tangents, unit
from ..light.lamps import Lamp
from . import attached, controls, world

POWER = "power"  # a lamp's own property: its watts when the world's Exposure is 0
# Only EEVEE uses a portal's power, and there it also stands for some of the bounced light.
PORTAL_BOOST = 1.6
_NAMES = {"POINT": "PanFusion Lamp", "AREA": "PanFusion Window", "PORTAL": "PanFusion Portal"}


def _add(source: World, lamp: Lamp, metres: float, dimmer: str = "") -> Object:
    data = bpy.data.lights.new(_NAMES[lamp.kind], "POINT" if lamp.kind == "POINT" else "AREA")
    if lamp.kind == "POINT":
        data.shadow_soft_size = lamp.width / 2 / metres
    else:
        data.shape = "RECTANGLE"
        data.size = lamp.width / metres
        data.size_y = lamp.height / metres
        data.cycles.is_portal = lamp.kind == "PORTAL"
    watts = max(float(lamp.power.max()), 1e-9)
    data[POWER] = watts / metres**2 * (PORTAL_BOOST if lamp.kind == "PORTAL" else 1)
    data.id_properties_ui(POWER).update(min=0, description="Watts, when the world's Exposure is 0")
    sun_out = controls.source(source, "sun_out")
    controls.follow(
        data, source, lamp.power / watts, f"p{dimmer}", {"p": (data, f'["{POWER}"]'), "s": sun_out}
    )
    thing = attached.add(source, attached.LAMPS, data.name, data)
    thing.location = lamp.position / metres
    thing.rotation_euler = Matrix([*tangents(-lamp.normal), -lamp.normal]).transposed().to_euler()
    thing.visible_camera = False
    thing.visible_transmission = False  # or the camera would see it through glass
    return thing


def add_to_lit_room(source: World, lamps: list[Lamp], eye: np.ndarray, metres: float) -> None:
    for lamp in lamps:
        thing = _add(source, lamp, metres)
        thing.location = eye + thing.location


def add_to_painted_room(source: World, lamps: list[Lamp], metres: float) -> None:
    """They are a part of the panorama, so they are given in its axes, and turn with it."""
    pivot = attached.add(source, attached.LAMPS, "PanFusion Panorama", None)
    pivot.empty_display_size = 0.2 / metres
    attached.follow_panorama(pivot, source)
    main = world.light(source)
    for lamp in lamps:
        is_main = main and unit(lamp.position) @ main["direction"] > math.cos(
            math.radians(main["reach"] + 5)
        )
        # Sun Lamp takes the main light over.
        thing = _add(source, lamp, metres, "*(1-s)" if is_main else "")
        thing.parent = pivot
        # Reflections show the walls' picture, unless the light is too bright for that.
        radiance = lamp.power.max() / (np.pi * lamp.width * lamp.height)
        thing.visible_glossy = bool(radiance > controls.MAX_SEEN)


def add_covers(source: World, triangles: np.ndarray) -> None:
    """(n, 3, 3) corners of surfaces for the projection, where the room has none that can take it."""
    mesh = bpy.data.meshes.new("PanFusion Covers")
    mesh.from_pydata(
        triangles.reshape(-1, 3).tolist(), [], np.arange(3 * len(triangles)).reshape(-1, 3).tolist()
    )
    thing = attached.add(source, attached.LAMPS, mesh.name, mesh)
    thing.visible_shadow = False
    thing.display_type = "WIRE"
