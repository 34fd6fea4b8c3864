"""What can be done with a generated world."""

import bpy
from bpy.props import StringProperty
from bpy.types import Context

from .. import settings
from ..jobs import files
from ..link import Problem
from ..scene import attached, helpers, lighting, material_edits, stand_in, world
from .base import ONCE, Quick, SavesExr


class _OnWorld(Quick):
    world: StringProperty(options=ONCE, description="Its name. The scene's own if left out")

    def chosen(self, context: Context) -> bpy.types.World:
        found = bpy.data.worlds.get(self.world) if self.world else context.scene.world
        if not world.is_generated(found):
            raise Problem(
                f"There is no generated world named '{self.world}'"
                if self.world
                else "Generate a world first"
            )
        return found


class Apply(_OnWorld, bpy.types.Operator):
    """Light the scene with this world again"""

    bl_idname = "panfusion.apply"
    bl_label = "Apply"

    def run(self, context: Context) -> None:
        chosen = self.chosen(context)
        material_edits.find_again(context.scene, chosen)
        lighting.switch(context.scene, chosen, stand_in.room_of(context.scene, chosen))


class Reuse(_OnWorld, bpy.types.Operator):
    """Put this world's prompt, seed and other settings back into the panel"""

    bl_idname = "panfusion.reuse"
    bl_label = "Reuse Settings"

    def run(self, context: Context) -> None:
        for name, value in world.stored_settings(self.chosen(context)).items():
            if name in settings.STORED:
                setattr(context.scene.panfusion, name, value)
        context.scene.panfusion.new_seed = False
        context.scene.panfusion.derived_outside = ""


class SaveExr(SavesExr, _OnWorld, bpy.types.Operator):
    """Save this world's panorama as it was generated, without the adjustments"""

    bl_idname = "panfusion.save_exr"
    bl_label = "Save EXR"

    def suggested_name(self) -> str:
        return self.world or "panorama"

    def run(self, context: Context) -> None:
        files.write_exr(self.filepath, world.file_of(world.texture(self.chosen(context)).image))


class MarkAsset(_OnWorld, bpy.types.Operator):
    """Put this world in the Asset Browser, with its prompt and its model's licence"""

    bl_idname = "panfusion.mark_asset"
    bl_label = "Mark as Asset"

    def run(self, context: Context) -> None:
        chosen = self.chosen(context)
        chosen.asset_mark()
        record = chosen[world.RECORD]
        about = chosen.asset_data
        about.description = record["prompt"]
        about.license = record.get("licence", "")
        about.tags.new("PanFusion", skip_if_exists=True)


class Forget(_OnWorld, bpy.types.Operator):
    """Delete this world and its panorama from the file"""

    bl_idname = "panfusion.forget"
    bl_label = "Delete"

    def run(self, context: Context) -> None:
        chosen = self.chosen(context)
        for scene in bpy.data.scenes:
            if scene.world == chosen and scene != context.scene:
                raise Problem(
                    f"The scene '{scene.name}' uses this world. Give that scene another one first"
                )
        if context.scene.world == chosen:
            lighting.restore(context.scene)
        stand_in.forget_room(chosen)
        attached.delete(chosen, attached.PLACE)
        attached.delete(chosen, attached.LAMPS)
        helpers.stop_following(chosen)
        images = {
            node.image
            for node in chosen.node_tree.nodes
            if node.type == "TEX_ENVIRONMENT" and node.image
        }
        bpy.data.worlds.remove(chosen)
        bpy.data.batch_remove([image for image in images if not image.users])


CLASSES = (Apply, Reuse, SaveExr, MarkAsset, Forget)
