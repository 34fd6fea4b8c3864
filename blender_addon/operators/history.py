"""What can be done with a generated world."""

import os
from pathlib import Path
from typing import Any

import bpy
from bpy.props import StringProperty

from .. import settings
from ..link import Problem
from ..scene import lighting, place, world
from .base import ONCE, Quick


class _OnWorld(Quick):
    world: StringProperty(options=ONCE, description="Its name. The scene's own if left out")

    def chosen(self, context: Any) -> Any:
        found = bpy.data.worlds.get(self.world) if self.world else context.scene.world
        if not world.is_generated(found):
            raise Problem(
                f"There is no generated world named '{self.world}'" if self.world else "Generate a world first"
            )
        return found


class Apply(_OnWorld, bpy.types.Operator):
    """Light the scene with this world again"""

    bl_idname = "panfusion.apply"
    bl_label = "Apply"

    def run(self, context: Any) -> None:
        chosen, objects = self.chosen(context), context.scene.objects
        names = chosen[world.RECORD].get("room")
        # If the walls have been renamed since, those that let the light through now go on doing so.
        known = names is not None and all(name in objects for name in names)
        lighting.switch(
            context.scene, chosen, frozenset(objects[name].session_uid for name in names) if known else None
        )


class Reuse(_OnWorld, bpy.types.Operator):
    """Put this world's prompt, seed and other settings back into the panel"""

    bl_idname = "panfusion.reuse"
    bl_label = "Reuse Settings"

    def run(self, context: Any) -> None:
        for name, value in world.stored_settings(self.chosen(context)).items():
            if name in settings.STORED:
                setattr(context.scene.panfusion, name, value)
        context.scene.panfusion.new_seed = False


class SaveExr(_OnWorld, bpy.types.Operator):
    """Save this world's panorama as it was generated, without the adjustments"""

    bl_idname = "panfusion.save_exr"
    bl_label = "Save EXR"
    bl_options = set()

    filepath: StringProperty(subtype="FILE_PATH")
    check_existing: bpy.props.BoolProperty(default=True, options={"HIDDEN"})
    filter_glob: StringProperty(default="*.exr", options={"HIDDEN"})

    def check(self, context: Any) -> bool:
        """Adds the extension in the file browser, so that it warns of the file that would really be replaced."""
        before, self.filepath = self.filepath, bpy.path.ensure_ext(self.filepath, ".exr")
        return before != self.filepath

    def invoke(self, context: Any, event: Any) -> set[str]:
        self.filepath = bpy.path.clean_name(self.world or "panorama") + ".exr"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def run(self, context: Any) -> None:
        if not self.filepath.lower().endswith(".exr"):
            raise Problem(f"'{self.filepath}' must end in .exr")
        data = world.file_of(world.texture(self.chosen(context)).image)
        path = Path(bpy.path.abspath(self.filepath)).expanduser().resolve()
        partial = path.with_name(f".{os.getpid()}.partial")
        try:
            partial.write_bytes(data)
            partial.replace(path)
        except OSError as error:
            if partial.exists():
                partial.unlink()
            raise Problem(f"{path} cannot be written: {error.strerror}") from error


class MarkAsset(_OnWorld, bpy.types.Operator):
    """Put this world in the Asset Browser, with its prompt and its model's licence"""

    bl_idname = "panfusion.mark_asset"
    bl_label = "Mark as Asset"

    def run(self, context: Any) -> None:
        chosen = self.chosen(context)
        chosen.asset_mark()
        record, about = chosen[world.RECORD], chosen.asset_data
        about.description, about.license = record["prompt"], record.get("licence", "")
        about.tags.new("PanFusion", skip_if_exists=True)


class Forget(_OnWorld, bpy.types.Operator):
    """Delete this world and its panorama from the file"""

    bl_idname = "panfusion.forget"
    bl_label = "Delete"

    def run(self, context: Any) -> None:
        chosen = self.chosen(context)
        for scene in bpy.data.scenes:
            if scene.world == chosen:
                lighting.restore(scene)
        place.delete(chosen)
        images = {node.image for node in chosen.node_tree.nodes if node.type == "TEX_ENVIRONMENT" and node.image}
        bpy.data.worlds.remove(chosen)
        bpy.data.batch_remove([image for image in images if not image.users])


CLASSES = (Apply, Reuse, SaveExr, MarkAsset, Forget)
