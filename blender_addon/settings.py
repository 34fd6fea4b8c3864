"""The settings that are saved with a scene."""

from types import SimpleNamespace
from typing import TypeAlias

import bpy
from bpy.props import (
    BoolProperty,
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)

from .activity import activity

# A .blend stores the numbers, so they never change.
ROOMS = [
    ("AUTO", "Automatic", "Find the walls, floor and ceiling around the viewpoint", 0),
    ("SELECTED", "Selected Objects", "The selected objects are the room", 1),
    ("COLLECTION", "Collection", "The objects of a collection are the room", 2),
    ("NONE", "None", "Generate from the prompt alone", 3),
]
USES = [
    (
        "AUTO",
        "Automatic",
        "Light a room that has materials or furniture, and paint a plain blockout",
        0,
    ),
    (
        "LIGHT",
        "Light It",
        "The room is in the picture. Its walls stay solid, and the world is what lies outside",
        1,
    ),
    (
        "PAINT",
        "Paint It",
        "The room is a blockout. The panorama is painted to fit it, and is shown on its walls",
        2,
    ),
]
VIEWPOINTS = [
    (
        "CURSOR",
        "3D Cursor",
        "See the room from the 3D cursor, or from eye height above it if it lies on the floor",
        0,
    ),
    ("CAMERA", "Camera", "See the room from the scene's camera", 1),
    ("OBJECT", "Object", "See the room from an object's origin", 2),
]
MODES = [
    ("NEW", "Nothing", "Paint a new panorama", 0),
    ("VARY", "Variation", "Paint the world's panorama again, a little or a lot differently", 1),
    ("REPAINT", "Repaint", "Repaint a part of the world's panorama, and keep the rest", 2),
    (
        "PHOTO",
        "Photo",
        "Grow a panorama around a photograph that is seen through the scene's camera",
        3,
    ),
]
QUALITIES = [
    ("DRAFT", "Draft", "A few steps, for trying prompts", 0),
    ("DEFAULT", "Default", "Fewer steps, unless the model declines the shortcuts", 1),
    ("PUBLISHED", "Published", "As the model's makers sample it, with no shortcuts", 2),
]
STYLES = [  # the description is what is added to the prompt
    ("NONE", "None", "", 0),
    ("PHOTO", "Photograph", "photograph, natural light, sharp focus", 1),
    ("ARCHVIZ", "Architecture", "architectural photography, clean lines, soft daylight", 2),
    ("STUDIO", "Photo Studio", "photo studio, softboxes, seamless backdrop", 3),
    ("GOLDEN", "Golden Hour", "at sunset, warm low sun, long shadows", 4),
    ("OVERCAST", "Overcast", "overcast, soft even light", 5),
    ("NIGHT", "Night", "at night, lit by lamps", 6),
    ("CINEMA", "Cinematic", "cinematic lighting, volumetric light, film still", 7),
    ("PAINTED", "Painted", "matte painting, concept art", 8),
]
SIZES = [("AUTO", "Automatic", "The model's own, and at least 1K", 0)]
SIZES += [(f"{k}K", f"{k}K", f"{k * 1024} x {k * 512}", k * 1024) for k in (1, 2, 4, 8, 16)]


def _model_names(
    self: bpy.types.bpy_struct, context: bpy.types.Context, text: str
) -> list[tuple[str, str]]:
    return [(one.name, one.licence) for one in activity.models if one.kind == "panorama"] or [
        ("starter", "")
    ]


def _size_preset(self: "SceneSettings") -> int:
    return self.size if self.size in [width for *_, width in SIZES] else 0


def sent_properties(**options: object) -> dict[str, object]:
    """The settings that are options of the backend's, under the same names.

    An entry here is all that it takes for one to be saved, offered to scripts, sent, and remembered
    by a world.
    """
    return {
        "negative_prompt": StringProperty(
            name="Avoid", description="What to steer away from", **options
        ),
        "quality": EnumProperty(name="Quality", items=QUALITIES, default="DEFAULT", **options),
        "model": StringProperty(
            name="Model",
            description="Leave it empty for the best one installed",
            search=_model_names,
            **options,
        ),
        "detail": FloatProperty(
            name="Detail",
            min=0,
            max=0.6,
            description="Paint detail into a large size. Slow; try 0.3",
            **options,
        ),
    }


SENT = ("size", *sent_properties())
# What a world remembers, for Reuse Settings.
STORED = ("prompt", "style", "seed", "layout_strength", "room_use", "outside", *SENT)


def generation_properties(**options: object) -> dict[str, object]:
    """The settings that both the panel and the operator have."""
    return {
        "prompt": StringProperty(
            name="Prompt", description="The place, its time of day and its weather", **options
        ),
        "style": EnumProperty(name="Style", items=STYLES, **options),
        **sent_properties(**options),
        "layout_strength": FloatProperty(
            name="Room Strength",
            min=0,
            max=2,
            default=1,
            description="How firmly the room steers",
            **options,
        ),
        "room": EnumProperty(name="Room", items=ROOMS, **options),
        "room_use": EnumProperty(name="Use", items=USES, **options),
        "outside": StringProperty(
            name="Outside",
            description=(
                "What lies outside a lit room. It follows the prompt until you change it. "
                "Clear it to go back"
            ),
            **options,
        ),
        "viewpoint": EnumProperty(name="Seen From", items=VIEWPOINTS, **options),
        "let_light_through": BoolProperty(
            name="Let Light Through",
            default=True,
            description=(
                "Stop a painted room's surfaces from blocking the world's light. Restore undoes it"
            ),
            **options,
        ),
        "mode": EnumProperty(name="Start From", items=MODES, **options),
        "strength": FloatProperty(
            name="Change",
            min=0.05,
            max=1,
            default=0.6,
            subtype="FACTOR",
            description="How far to vary",
            **options,
        ),
        "count": IntProperty(
            name="Seeds",
            min=1,
            max=12,
            default=1,
            description="More than one gives thumbnails to pick from",
            **options,
        ),
    }


def route_properties(**options: object) -> dict[str, object]:
    """The same for Make Explorable."""
    return {
        "step_length": FloatProperty(
            name="Step (m)",
            min=0.01,
            max=20,
            default=0.25,
            description="The length of a step, in metres",
            **options,
        ),
        "step_count": IntProperty(
            name="Steps",
            min=0,
            max=12,
            default=2,
            description="How many to take in each direction",
            **options,
        ),
        "direction_count": IntProperty(
            name="Directions",
            min=1,
            max=8,
            default=4,
            description="They are evenly spread",
            **options,
        ),
    }


class StandIn(bpy.types.PropertyGroup):
    object: PointerProperty(type=bpy.types.Object)
    visibility: StringProperty()  # JSON: its ray visibility as the artist had it


class Wall(bpy.types.PropertyGroup):
    """A part of the room that a world was painted for."""

    world: PointerProperty(type=bpy.types.World)
    object: PointerProperty(type=bpy.types.Object)


class Override(bpy.types.PropertyGroup):
    block: PointerProperty(type=bpy.types.ID)


class SceneSettings(bpy.types.PropertyGroup):
    seed: IntProperty(
        name="Seed", min=0, description="The same seed, prompt and room give the same picture"
    )
    new_seed: BoolProperty(
        name="New Seed", default=True, description="Draw a new seed for every generation"
    )
    size: IntProperty(
        name="Width", min=0, max=16384, subtype="PIXEL", description="0 is the model's own"
    )
    size_preset: EnumProperty(
        name="Size", items=SIZES, get=_size_preset, set=lambda self, x: setattr(self, "size", x)
    )
    collection: PointerProperty(name="Collection", type=bpy.types.Collection)
    viewpoint_object: PointerProperty(name="Object", type=bpy.types.Object)
    mask: PointerProperty(name="Mask", type=bpy.types.Image, description="White where to repaint")
    photo: PointerProperty(name="Photo", type=bpy.types.Image)
    history_index: IntProperty(name="World", min=-1, default=-1)
    original_world: PointerProperty(type=bpy.types.World)
    stand_ins: CollectionProperty(type=StandIn)
    walls: CollectionProperty(type=Wall)
    overrides: CollectionProperty(type=Override)  # those that the add-on made
    sun_lamp: PointerProperty(type=bpy.types.Object)
    shadow_catcher: PointerProperty(type=bpy.types.Object)
    derived_outside: StringProperty()  # what the add-on last wrote into `outside`

    def own_outside(self) -> str:
        """The artist's own words for the outside, if any."""
        return "" if self.outside == self.derived_outside else self.outside.strip()


SceneSettings.__annotations__.update(generation_properties() | route_properties())

# The panel's settings, or the same names with a script's arguments in their place.
Options: TypeAlias = SceneSettings | SimpleNamespace

CLASSES: tuple[type, ...] = (StandIn, Wall, Override, SceneSettings)
