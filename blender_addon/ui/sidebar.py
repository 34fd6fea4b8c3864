"""The sidebar. Its first view is a prompt, the room and one button."""

from operator import itemgetter

import bpy
from bpy.types import BlendData, Context, UILayout, World

from ..activity import activity
from ..scene import attached, controls, helpers, place, walls, world
from . import widgets
from .setup import is_missing


class _Sidebar:
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "PanFusion"
    layout: UILayout


def _pictures(layout: UILayout, context: Context) -> None:
    width = widgets.columns_of(context) - 2.6
    for name in ("room", "live"):
        if name in activity.pictures:
            layout.template_icon(widgets.picture(name), scale=min(width, 12))
    if activity.drafts:
        grid = layout.grid_flow(row_major=True, columns=2, even_columns=True)
        for index, draft in enumerate(activity.drafts):
            cell = grid.column(align=True)
            cell.template_icon(widgets.picture(f"draft {index}"), scale=width / 2 - 0.3)
            cell.operator("panfusion.pick", text=f"Pick {draft.seed % 1000}").index = index
    if activity.pictures and activity.steps is None:
        layout.operator("panfusion.hide", icon="X", emboss=False)


def _outcome(layout: UILayout, context: Context) -> None:
    """What the scene's world did with the room, and the other choice."""
    record = context.scene.world[world.RECORD] if world.is_generated(context.scene.world) else {}
    if activity.note != record.get("summary"):
        widgets.note(layout, context)
    if "summary" not in record or activity.steps is not None:
        return
    box = layout.box()
    widgets.paragraph(box, context, record["summary"], margin=6)
    if record["use"] != "NO_ROOM":
        row = box.row(align=True)
        is_painted = record["use"] == "PAINT"
        other = row.operator(
            "panfusion.generate", text="Light It Instead" if is_painted else "Paint It Instead"
        )
        other.room_use = "LIGHT" if is_painted else "PAINT"
        # A script may have made the world.
        other.prompt = context.scene.panfusion.prompt or record["prompt"]
        row.operator("panfusion.select_changed", text="", icon="RESTRICT_SELECT_OFF")


class GeneratePanel(_Sidebar, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_generate"
    bl_label = "Generate Environment"

    def draw(self, context: Context) -> None:
        layout = self.layout
        options = context.scene.panfusion
        layout.prop(options, "prompt", text="", placeholder="A sunlit loft with white walls")
        column = widgets.split_column(layout)
        row = column.row(align=True)
        row.prop(options, "room")
        if options.room != "NONE":
            row.operator("panfusion.show_room", text="", icon="HIDE_OFF")
        if options.room == "COLLECTION":
            column.prop(options, "collection")
        if options.room != "NONE":
            column.prop(options, "room_use")
            if options.room_use == "LIGHT" or (
                options.room_use == "AUTO" and world.lights_room(context.scene.world)
            ):
                outside = layout.column(align=True)
                outside.label(
                    text="Outside" if options.own_outside() else "Outside, from the prompt"
                )
                outside.prop(options, "outside", text="", placeholder="A garden on a sunny day")

        row = layout.row()
        row.scale_y = 1.5
        if activity.steps is not None:
            widgets.progress(row)
        elif is_missing():
            row.operator("panfusion.install", icon="IMPORT")
        else:
            text = {
                "NEW": "Generate",
                "VARY": "Vary",
                "REPAINT": "Repaint",
                "PHOTO": "Grow from Photo",
            }[options.mode]
            row.operator("panfusion.generate", text=text, icon="WORLD")
        _outcome(layout, context)
        if activity.needs_download:
            layout.operator(
                "panfusion.generate", text="Download and Generate", icon="IMPORT"
            ).download = True
            layout.operator(
                "panfusion.generate", text="Use the Small Starter Model"
            ).model = "starter"
        _pictures(layout, context)
        if (
            world.is_generated(context.scene.world)
            or options.stand_ins
            or attached.any_in(context.scene)
        ):
            layout.operator("panfusion.restore", icon="LOOP_BACK")


class _Subpanel(_Sidebar):
    bl_parent_id = GeneratePanel.bl_idname
    bl_options = {"DEFAULT_CLOSED"}


class OptionsPanel(_Subpanel, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_options"
    bl_label = "Options"

    def draw(self, context: Context) -> None:
        column = widgets.split_column(self.layout)
        options = context.scene.panfusion
        for name in ("style", "negative_prompt", "count", "new_seed"):
            column.prop(options, name)
        row = column.row()
        row.active = not options.new_seed
        row.prop(options, "seed")
        column.separator()
        column.prop(options, "model", placeholder="The best installed")
        column.prop(options, "quality")
        column.prop(
            options, "size_preset" if options.size_preset != "AUTO" or not options.size else "size"
        )
        column.prop(options, "detail")


class RoomPanel(_Subpanel, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_room"
    bl_label = "Room"

    def draw(self, context: Context) -> None:
        column = widgets.split_column(self.layout)
        options = context.scene.panfusion
        column.active = options.room != "NONE"
        column.prop(options, "viewpoint")
        if options.viewpoint == "OBJECT":
            column.prop(options, "viewpoint_object")
        column.prop(options, "layout_strength", text="Strength")
        row = column.row()
        row.active = options.room_use != "LIGHT"
        row.prop(options, "let_light_through")
        column.operator("panfusion.save_layout", icon="FILE_TICK")


class EditPanel(_Subpanel, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_edit"
    bl_label = "Vary, Repaint, From a Photo"

    def draw(self, context: Context) -> None:
        column = widgets.split_column(self.layout)
        options = context.scene.panfusion
        column.prop(options, "mode")
        if options.mode == "VARY":
            column.prop(options, "strength")
        elif options.mode == "REPAINT":
            column.template_ID(options, "mask", open="image.open")
            column.operator("panfusion.new_mask", icon="BRUSH_DATA")
            hint = (
                "What is white in the mask is repainted"
                if options.mask
                else "With no mask, what the camera sees is repainted"
            )
            widgets.paragraph(column, context, hint)
        elif options.mode == "PHOTO":
            column.template_ID(options, "photo", open="image.open")
            widgets.paragraph(
                column,
                context,
                "The photo goes where the scene's camera looks, as wide as its lens",
            )


def _toggle(
    layout: UILayout, operator: str, is_on: bool, icon: str, *, possible: bool = True
) -> None:
    row = layout.row()
    row.enabled = possible or is_on
    row.operator(f"panfusion.{operator}", icon=icon, depress=is_on).enable = not is_on


class AdjustPanel(_Sidebar, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_adjust"
    bl_label = "Adjust"

    @classmethod
    def poll(cls, context: Context) -> bool:
        return world.is_generated(context.scene.world)

    def draw(self, context: Context) -> None:
        layout = self.layout
        scene = context.scene
        if not (sockets := controls.sockets(scene.world)):
            widgets.paragraph(layout, context, world.NO_CONTROLS, "INFO")
            return

        labels = {name: one.label for name, one in (controls.AIM | controls.GRADE).items()}
        if is_lit := world.lights_room(scene.world):
            labels["background"] = "View Outside"

        def sliders(*names: str) -> None:
            column = widgets.split_column(layout, animated=True)
            for name in names:
                column.prop(sockets[name], "default_value", text=labels[name])

        sliders("rotation", "exposure", "temperature", "background", "blur")
        has_light = world.light(scene.world) is not None
        _toggle(
            layout,
            "sun_lamp",
            bool(helpers.find(scene, "sun_lamp")),
            "LIGHT_SUN",
            possible=has_light,
        )
        if place.of(scene.world) is not None:
            return
        if not is_lit:
            _toggle(
                layout,
                "project",
                walls.is_projected(scene),
                "HOME",
                possible=walls.can_project(scene),
            )
        grounded = sockets["ground"].default_value > 0
        _toggle(layout, "ground", grounded, "VIEW_PERSPECTIVE")
        if grounded:
            sliders("height", "radius")


class ExplorePanel(_Sidebar, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_explore"
    bl_label = "Explore"

    @classmethod
    def poll(cls, context: Context) -> bool:
        source = context.scene.world
        return (
            world.is_generated(source)
            and not world.lights_room(source)
            and place.of(source) is None
        )

    def draw(self, context: Context) -> None:
        self.layout.operator("panfusion.explore", icon="VIEW_CAMERA")
        column = widgets.split_column(self.layout)
        for name in ("step_length", "step_count", "direction_count"):
            column.prop(context.scene.panfusion, name)


class HistoryList(bpy.types.UIList):
    bl_idname = "PANFUSION_UL_history"

    def draw_item(
        self,
        context: Context,
        layout: UILayout,
        data: BlendData,
        item: World,
        icon: int,
        owner: object,
        name: str,
    ) -> None:
        icon = item.preview.icon_id if item.preview else 0
        layout.label(text=item[world.RECORD]["prompt"], icon_value=icon, translate=False)
        if place.of(item) is not None:
            layout.label(text="", icon="VIEW_CAMERA")
        if item == context.scene.world:
            layout.label(text="", icon="CHECKMARK")

    def filter_items(
        self, context: Context, data: BlendData, name: str
    ) -> tuple[list[int], list[int]]:
        """Generated worlds only, the newest first."""
        records = [one.get(world.RECORD) for one in getattr(data, name)]
        shown = [
            bool(record) and self.filter_name.lower() in record["prompt"].lower()
            for record in records
        ]
        ages = [-record.get("made", 0) if record else 0 for record in records]
        order = bpy.types.UI_UL_list.sort_items_helper(list(enumerate(ages)), itemgetter(1))
        return [self.bitflag_filter_item if one else 0 for one in shown], order


class HistoryPanel(_Sidebar, bpy.types.Panel):
    bl_idname = "PANFUSION_PT_history"
    bl_label = "History"

    @classmethod
    def poll(cls, context: Context) -> bool:
        return any(map(world.is_generated, bpy.data.worlds))

    def draw(self, context: Context) -> None:
        layout = self.layout
        options = context.scene.panfusion
        worlds = bpy.data.worlds
        layout.template_list(
            HistoryList.bl_idname, "", bpy.data, "worlds", options, "history_index", rows=3
        )
        chosen = worlds[options.history_index] if 0 <= options.history_index < len(worlds) else None
        if chosen is None or not world.is_generated(chosen):
            return
        row = layout.row(align=True)
        row.operator("panfusion.apply").world = chosen.name
        for name, icon in {
            "reuse": "COPYDOWN",
            "save_exr": "FILE_TICK",
            "mark_asset": "ASSET_MANAGER",
            "forget": "TRASH",
        }.items():
            row.operator(f"panfusion.{name}", text="", icon=icon).world = chosen.name
        if chosen.preview:
            layout.template_icon(
                chosen.preview.icon_id, scale=min(widgets.columns_of(context) - 3, 12)
            )
        record = chosen[world.RECORD]
        facts = [f"Seed {record['seed']}", record.get("model"), record.get("licence")]
        widgets.paragraph(layout, context, ", ".join(filter(None, facts)), margin=7)


CLASSES: tuple[type, ...] = (
    GeneratePanel,
    OptionsPanel,
    RoomPanel,
    EditPanel,
    AdjustPanel,
    ExplorePanel,
    HistoryList,
    HistoryPanel,
)
