"""Generating, and what leads up to it."""

from types import SimpleNamespace

import bpy
import numpy as np
from bpy.props import BoolProperty, IntProperty, StringProperty
from bpy.types import Context

from .. import settings
from ..activity import activity
from ..jobs import explore, generate, layout, order
from ..link import Problem
from ..link.steps import Steps
from ..scene import lighting, world
from .base import ONCE, Quick, SavesExr, Slow

# Naming one of these is enough to choose the setting that uses it.
_IMPLIED = {
    "room": {"collection": "COLLECTION"},
    "room_use": {"outside": "LIGHT", "let_light_through": "PAINT"},
    "viewpoint": {"viewpoint_object": "OBJECT"},
    "mode": {"photo": "PHOTO", "mask": "REPAINT", "strength": "VARY"},
}


def _options(operator: Quick, context: Context) -> SimpleNamespace:
    """The panel's settings, with a script's arguments in their place."""
    panel = context.scene.panfusion
    values = {name: getattr(panel, name) for name in settings.SceneSettings.__annotations__}
    values["outside"] = panel.own_outside()
    for name, implied_by in _IMPLIED.items():
        values[name] = next(
            (value for other, value in implied_by.items() if operator.given(other)), values[name]
        )
    return SimpleNamespace(
        **values | {name: getattr(operator, name) for name in values if operator.given(name)}
    )


class Generate(Slow, bpy.types.Operator):
    """Make an HDRI from the prompt and the room, and light the scene with it"""

    bl_idname = "panfusion.generate"
    bl_label = "Generate Environment"

    seed: IntProperty(options=ONCE)
    size: IntProperty(options=ONCE)
    collection: StringProperty(options=ONCE)
    viewpoint_object: StringProperty(options=ONCE)
    mask: StringProperty(options=ONCE)
    photo: StringProperty(options=ONCE)
    download: BoolProperty(options=ONCE, description="Download the model if need be")

    def run(self, context: Context) -> Steps[str]:
        options = _options(self, context)
        # The artist has declined a download, and is not asked again.
        if self.attended and self.given("model"):
            context.scene.panfusion.model = self.model
        # The artist has overruled Automatic, and that stands.
        if self.attended and self.given("room_use"):
            context.scene.panfusion.room_use = self.room_use
        if self.given("outside") and options.room_use == "PAINT":
            raise Problem("outside is for a room that is lit, and room_use is PAINT")
        asks_for_light = options.room_use == "LIGHT" and (
            self.given("room_use") or self.given("outside")
        )
        if asks_for_light and options.room == "NONE":
            raise Problem("Lighting a room needs a room, and room is NONE")
        wanted = order.read(
            context, options, new_seed=context.scene.panfusion.new_seed and not self.given("seed")
        )
        # A script is promised a world, so the panel's number of thumbnails is not its own.
        count = options.count if self.attended or self.given("count") else 1
        return generate.generate(wanted, count, download=self.download, can_ask=self.attended)


Generate.__annotations__ = settings.generation_properties(options=ONCE) | Generate.__annotations__


class Pick(Slow, bpy.types.Operator):
    """Finish this seed at full size, and light the scene with it"""

    bl_idname = "panfusion.pick"
    bl_label = "Pick"

    index: IntProperty(min=0)

    def run(self, context: Context) -> Steps[str]:
        if self.index >= len(activity.drafts):
            raise Problem(
                f"There are {len(activity.drafts)} thumbnails to pick from. "
                "Generate with several seeds"
            )
        return activity.drafts[self.index].finish(download=False, can_ask=self.attended)


class Explore(Slow, bpy.types.Operator):
    """Turn the panorama into a glowing mesh in the room's place, so that things shift as the camera moves"""

    bl_idname = "panfusion.explore"
    bl_label = "Make Explorable"

    download: BoolProperty(
        options=ONCE, description="Download the depth model, and the model, if need be"
    )

    def run(self, context: Context) -> Steps[str]:
        return explore.make_explorable(context, _options(self, context), download=self.download)


Explore.__annotations__ = settings.route_properties(options=ONCE) | Explore.__annotations__


class ShowRoom(Slow, bpy.types.Operator):
    """Show the room as the model will see it: near is light, and openings are blue"""

    bl_idname = "panfusion.show_room"
    bl_label = "Show Distance Map"
    bl_options = set()

    def run(self, context: Context) -> Steps[str]:
        activity.pictures.pop("room", None)
        return layout.show(order.read_site(context, _options(self, context)))


class SaveLayout(SavesExr, bpy.types.Operator):
    """Save the room's distance map as an EXR, for the command's --layout"""

    bl_idname = "panfusion.save_layout"
    bl_label = "Save Layout"

    def suggested_name(self) -> str:
        return "layout"

    def run(self, context: Context) -> None:
        layout.save(order.read_site(context, _options(self, context)), self.filepath)


class SelectChanged(Quick, bpy.types.Operator):
    """Select the objects that PanFusion has added or changed"""

    bl_idname = "panfusion.select_changed"
    bl_label = "Select Changed Objects"

    def run(self, context: Context) -> None:
        if context.mode != "OBJECT":
            raise Problem("Go to Object Mode first")
        changed = set(lighting.changed_objects(context.scene))
        for thing in context.view_layer.objects:
            thing.select_set(thing in changed)


class Hide(bpy.types.Operator):
    """Put these pictures away"""

    bl_idname = "panfusion.hide"
    bl_label = "Close"
    bl_options = {"INTERNAL"}

    def execute(self, context: Context) -> set[str]:
        activity.forget_scene()
        return {"FINISHED"}


class NewMask(Quick, bpy.types.Operator):
    """Make a dim copy of the world's panorama to paint on, in white, in the Image Editor"""

    bl_idname = "panfusion.new_mask"
    bl_label = "Paint a Mask"

    def run(self, context: Context) -> None:
        shown = context.scene.world
        world.texture(shown)  # it fails if there is nothing to repaint
        height = order.MASK_HEIGHT
        pixels = np.full((height, 2 * height, 4), (0, 0, 0, 1), np.float32)
        if world.is_generated(shown) and shown.preview and all(shown.preview.image_size):
            small_width, small_height = shown.preview.image_size
            small = np.empty((small_height, small_width, 4), np.float32)
            shown.preview.image_pixels_float.foreach_get(small.ravel())
            rows = np.arange(height) * small_height // height
            columns = np.arange(2 * height) * small_width // (2 * height)
            pixels[..., :3] = small[rows][:, columns, :3] * (order.PAINTED - 0.15)
        mask = bpy.data.images.new("PanFusion Mask", 2 * height, height)
        context.scene.panfusion.mask = mask
        mask.pixels.foreach_set(pixels.ravel())
        mask.pack()
        if not bpy.app.background:
            areas = (area for area in context.screen.areas if area.type == "IMAGE_EDITOR")
            if (area := next(areas, None)) is None:
                bpy.ops.wm.window_new()
                area = context.window_manager.windows[-1].screen.areas[0]
                area.type = "IMAGE_EDITOR"
            area.spaces.active.image = mask
            area.spaces.active.ui_mode = "PAINT"


class Cancel(bpy.types.Operator):
    """Stop, and leave the scene as it is"""

    bl_idname = "panfusion.cancel"
    bl_label = "Cancel"

    def execute(self, context: Context) -> set[str]:
        activity.stop("Cancelled")
        return {"FINISHED"}


class Restore(Quick, bpy.types.Operator):
    """Go back to your own world, and take back every change to the room. Generated worlds stay in the history"""

    bl_idname = "panfusion.restore"
    bl_label = "Restore My World"

    def run(self, context: Context) -> None:
        lighting.restore(context.scene)
        activity.note = ""


CLASSES: tuple[type, ...] = (
    Generate,
    Pick,
    Explore,
    ShowRoom,
    SaveLayout,
    SelectChanged,
    Hide,
    NewMask,
    Cancel,
    Restore,
)
