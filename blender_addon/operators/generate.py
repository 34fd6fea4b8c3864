"""Generating, and what leads up to it."""

from functools import partial
from typing import Any

import bpy
import numpy as np
from bpy.props import BoolProperty, IntProperty, StringProperty

from .. import explore, layout, order, settings, work
from ..activity import activity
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


def _option(operator: Quick, context: Any, name: str) -> Any:
    if operator.given(name):
        return getattr(operator, name)
    if name == "outside":
        return context.scene.panfusion.own_outside()
    implied = (value for other, value in _IMPLIED.get(name, {}).items() if operator.given(other))
    return next(implied, getattr(context.scene.panfusion, name))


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

    def run(self, context: Any) -> Steps[str]:
        option = partial(_option, self, context)
        if self.attended and self.given("model"):  # the artist has declined a download, and is not asked again
            context.scene.panfusion.model = self.model
        if self.attended and self.given("room_use"):  # the artist has overruled Automatic, and that stands
            context.scene.panfusion.room_use = self.room_use
        if self.given("outside") and option("room_use") == "PAINT":
            raise Problem("outside is for a room that is lit, and room_use is PAINT")
        if (
            option("room") == "NONE"
            and option("room_use") == "LIGHT"
            and (self.given("room_use") or self.given("outside"))
        ):
            raise Problem("Lighting a room needs a room, and room is NONE")
        wanted = order.read(context, option, new_seed=context.scene.panfusion.new_seed and not self.given("seed"))
        # A script is promised a world, so the panel's number of thumbnails is not its own.
        count = option("count") if self.attended or self.given("count") else 1
        return work.generate(wanted, count, download=self.download, can_ask=self.attended)


Generate.__annotations__ = settings.generation_properties(options=ONCE) | Generate.__annotations__


class Pick(Slow, bpy.types.Operator):
    """Finish this seed at full size, and light the scene with it"""

    bl_idname = "panfusion.pick"
    bl_label = "Pick"

    index: IntProperty(min=0)

    def run(self, context: Any) -> Steps[str]:
        if self.index >= len(activity.drafts):
            raise Problem(f"There are {len(activity.drafts)} thumbnails to pick from. Generate with several seeds")
        return work.finish(activity.drafts[self.index], download=False, can_ask=self.attended)


class Explore(Slow, bpy.types.Operator):
    """Turn the panorama into a glowing mesh in the room's place, so that things shift as the camera moves"""

    bl_idname = "panfusion.explore"
    bl_label = "Make Explorable"

    download: BoolProperty(options=ONCE, description="Download the depth model, and the model, if need be")

    def run(self, context: Any) -> Steps[str]:
        option = partial(_option, self, context)
        length, count, directions = map(option, ("step_length", "step_count", "direction_count"))
        yaws = [360 * turn / directions for turn in range(directions)]
        route = {"step_length": round(length, 4), "step_count": count, "directions": yaws}
        return explore.make_explorable(context, option, route, download=self.download)


Explore.__annotations__ = settings.route_properties(options=ONCE) | Explore.__annotations__


class ShowRoom(Slow, bpy.types.Operator):
    """Show the room as the model will see it: near is light, and openings are blue"""

    bl_idname = "panfusion.show_room"
    bl_label = "Show Distance Map"
    bl_options = set()

    def run(self, context: Any) -> Steps[str]:
        activity.pictures.pop("room", None)
        return layout.show(order.read_site(context, partial(_option, self, context)))


class SaveLayout(SavesExr, bpy.types.Operator):
    """Save the room's distance map as an EXR, for the command's --layout"""

    bl_idname = "panfusion.save_layout"
    bl_label = "Save Layout"

    def suggested_name(self) -> str:
        return "layout"

    def run(self, context: Any) -> None:
        layout.save(order.read_site(context, partial(_option, self, context)), self.filepath)


class SelectChanged(Quick, bpy.types.Operator):
    """Select the objects that PanFusion has added or changed"""

    bl_idname = "panfusion.select_changed"
    bl_label = "Select Changed Objects"

    def run(self, context: Any) -> None:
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

    def execute(self, context: Any) -> set[str]:
        activity.forget_scene()
        return {"FINISHED"}


class NewMask(Quick, bpy.types.Operator):
    """Make a dim copy of the world's panorama to paint on, in white, in the Image Editor"""

    bl_idname = "panfusion.new_mask"
    bl_label = "Paint a Mask"

    def run(self, context: Any) -> None:
        world.texture(shown := context.scene.world)
        pixels = np.full((order.MASK_HEIGHT, 2 * order.MASK_HEIGHT, 4), (0, 0, 0, 1), np.float32)
        if world.is_generated(shown) and shown.preview and all(size := tuple(shown.preview.image_size)):
            small = np.empty((size[1], size[0], 4), np.float32)
            shown.preview.image_pixels_float.foreach_get(small.ravel())
            rows, columns = (
                np.arange(big) * little // big for big, little in zip(pixels.shape, size[::-1], strict=False)
            )
            pixels[..., :3] = small[rows][:, columns, :3] * (order.PAINTED - 0.15)
        mask = context.scene.panfusion.mask = bpy.data.images.new("PanFusion Mask", *pixels.shape[1::-1])
        mask.pixels.foreach_set(pixels.ravel())
        mask.pack()
        if not bpy.app.background:
            areas = (area for area in context.screen.areas if area.type == "IMAGE_EDITOR")
            if (area := next(areas, None)) is None:
                bpy.ops.wm.window_new()
                area = context.window_manager.windows[-1].screen.areas[0]
                area.type = "IMAGE_EDITOR"
            area.spaces.active.image, area.spaces.active.ui_mode = mask, "PAINT"


class Cancel(bpy.types.Operator):
    """Stop, and leave the scene as it is"""

    bl_idname = "panfusion.cancel"
    bl_label = "Cancel"

    def execute(self, context: Any) -> set[str]:
        activity.stop("Cancelled")
        return {"FINISHED"}


class Restore(Quick, bpy.types.Operator):
    """Go back to your own world, and take back every change to the room. Generated worlds stay in the history"""

    bl_idname = "panfusion.restore"
    bl_label = "Restore My World"

    def run(self, context: Any) -> None:
        lighting.restore(context.scene)
        activity.note = ""


CLASSES = (Generate, Pick, Explore, ShowRoom, SaveLayout, SelectChanged, Hide, NewMask, Cancel, Restore)
