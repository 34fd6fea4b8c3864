"""The sidebar."""

import textwrap
from typing import Any

import bpy

from . import world
from .operators import activity


class _Sidebar:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "PanFusion"


def _split_column(layout: Any) -> Any:
    column = layout.column()
    column.use_property_split, column.use_property_decorate = True, False
    return column


def _draw_note(layout: Any, context: Any) -> None:
    column = layout.box().column(align=True)
    column.alert = activity.failed
    letters = max(12, int(context.region.width / context.preferences.system.ui_scale / 6.5) - 11)
    for index, line in enumerate(textwrap.wrap(activity.note, letters)):
        column.label(text=line, icon="BLANK1" if index else "ERROR" if activity.failed else "INFO", translate=False)


class GeneratePanel(_Sidebar, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_generate"
    bl_label = "Generate Environment"

    def draw(self, context: Any) -> None:
        layout, options = self.layout, context.scene.panfusion
        layout.prop(options, "prompt", text="", placeholder="A sunlit loft with white walls")
        column = _split_column(layout)
        column.prop(options, "room")
        if options.room == "COLLECTION":
            column.prop(options, "collection")
        if options.room != "NONE":
            column.prop(options, "viewpoint")
            if options.viewpoint == "OBJECT":
                column.prop(options, "viewpoint_object")

        row = layout.row(align=True)
        row.scale_y = 1.5
        if activity.generation is None:
            row.operator("panfusion.generate", text="Generate", icon="WORLD")
            if activity.note:
                _draw_note(layout, context)
        else:
            row.progress(factor=activity.generation.progress, text=activity.generation.message)
            row.operator("panfusion.cancel", text="", icon="X")
        if world.is_generated(context.scene.world) or options.stand_ins:
            layout.operator("panfusion.restore", icon="LOOP_BACK")


class OptionsPanel(_Sidebar, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_options"
    bl_parent_id = GeneratePanel.bl_idname
    bl_label = "Options"
    bl_options = {"DEFAULT_CLOSED"}

    def draw(self, context: Any) -> None:
        column, options = _split_column(self.layout), context.scene.panfusion
        column.prop(options, "negative_prompt")
        column.prop(options, "new_seed")
        row = column.row()
        row.active = not options.new_seed
        row.prop(options, "seed")
        column.prop(options, "size")
        column.prop(options, "let_light_through")


CLASSES = (GeneratePanel, OptionsPanel)
