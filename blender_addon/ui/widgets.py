"""What several panels draw."""

import textwrap
from typing import Any

import bpy.utils.previews

from ..activity import activity
from ..scene.world import set_picture

_previews: list[Any] = []
_shown: dict[str, tuple[Any, str]] = {}


def split_column(layout: Any, *, animated: bool = False) -> Any:
    column = layout.column()
    column.use_property_split, column.use_property_decorate = True, animated
    return column


def columns_of(context: Any) -> float:
    """The region's width in Blender's grid units."""
    return context.region.width / (context.preferences.system.ui_scale or 1) / 20


def paragraph(layout: Any, context: Any, text: str, icon: str = "NONE", margin: int = 11) -> None:
    column = layout.column(align=True)
    for index, line in enumerate(textwrap.wrap(text, max(12, int(columns_of(context) * 3.05) - margin))):
        column.label(text=line, icon="BLANK1" if index and icon != "NONE" else icon, translate=False)


def progress(layout: Any) -> None:
    row = layout.row(align=True)
    row.progress(factor=activity.progress.fraction, text=activity.progress.message)
    row.operator("panfusion.cancel", text="", icon="X")


def note(layout: Any, context: Any) -> None:
    if activity.note:
        box = layout.box()
        box.alert = activity.failed
        paragraph(box, context, activity.note, "ERROR" if activity.failed else "INFO")


def picture(place: str) -> int:
    """The icon of one of the activity's pictures. Blender caches an icon, so each new picture gets a new one."""
    if not _previews:
        _previews.append(bpy.utils.previews.new())
    pixels, (old, key) = activity.pictures[place], _shown.get(place, (None, ""))
    if old is not pixels:
        if key:
            del _previews[0][key]
        key = f"{place} {id(pixels)}"
        set_picture(_previews[0].new(key), pixels)
        _shown[place] = pixels, key
    return _previews[0][key].icon_id


def release() -> None:
    _shown.clear()
    while _previews:
        bpy.utils.previews.remove(_previews.pop())
