"""The add-on's preferences, and the settings that are saved with a scene."""

import os
from typing import Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, EnumProperty, IntProperty, PointerProperty, StringProperty

from .link.generation import Backend

# A .blend stores the numbers, so they never change.
ROOMS = [
    ("AUTO", "Automatic", "Find the walls, floor and ceiling around the viewpoint", 0),
    ("SELECTED", "Selected Objects", "The selected objects are the room", 1),
    ("COLLECTION", "Collection", "The objects of a collection are the room", 2),
    ("NONE", "None", "Generate from the prompt alone", 3),
]
VIEWPOINTS = [
    ("CURSOR", "3D Cursor", "See the room from the 3D cursor, or from eye height above it if it lies on the floor", 0),
    ("CAMERA", "Camera", "See the room from the scene's camera", 1),
    ("OBJECT", "Object", "See the room from an object's origin", 2),
]


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    address: StringProperty(name="Address", description="The backend's host:port. Leave it empty for this computer")
    token: StringProperty(name="Token", subtype="PASSWORD", description="Not needed for your own local backend")
    program: StringProperty(
        name="Program", subtype="FILE_PATH", description="The 'panfusion' program, if it is not found by itself"
    )

    def draw(self, context: Any) -> None:
        self.layout.use_property_split = True
        for name in ("address", "token", "program"):
            self.layout.prop(self, name)


def backend(context: Any) -> Backend:
    """The environment comes before the preferences. A stored token goes to the stored address only."""
    addon = context.preferences.addons.get(__package__)
    address, token, program = (
        getattr(addon and addon.preferences, name, "") for name in ("address", "token", "program")
    )
    if override := os.environ.get("PANFUSION_URL", "").strip():
        address, token = override, token if address.strip() in ("", override) else ""
    program = os.path.expanduser(bpy.path.abspath(program.strip().strip('"')))
    return Backend(address, os.environ.get("PANFUSION_TOKEN") or token, program, bpy.app.online_access)


class StandIn(bpy.types.PropertyGroup):
    object: PointerProperty(type=bpy.types.Object)


class SceneSettings(bpy.types.PropertyGroup):
    prompt: StringProperty(name="Prompt", description="The place, its time of day and its weather")
    negative_prompt: StringProperty(name="Avoid", description="What to steer away from")
    seed: IntProperty(name="Seed", min=0, description="The same seed, prompt and room give the same picture")
    new_seed: BoolProperty(name="New Seed", default=True, description="Draw a new seed for every generation")
    size: IntProperty(name="Width", default=1024, min=64, max=8192, subtype="PIXEL", description="The HDRI's width")
    room: EnumProperty(name="Room", items=ROOMS)
    collection: PointerProperty(name="Collection", type=bpy.types.Collection)
    viewpoint: EnumProperty(name="Seen From", items=VIEWPOINTS)
    viewpoint_object: PointerProperty(name="Object", type=bpy.types.Object)
    let_light_through: BoolProperty(
        name="Let Light Through",
        default=True,
        description="Stop the room's walls, floor and ceiling from blocking the world's light. Restore undoes it",
    )
    original_world: PointerProperty(type=bpy.types.World)
    stand_ins: CollectionProperty(type=StandIn)


CLASSES = (Preferences, StandIn, SceneSettings)
