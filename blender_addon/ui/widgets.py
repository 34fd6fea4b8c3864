"""What several panels draw."""

import textwrap

import bpy.utils.previews
import numpy as np
from bpy.types import Context, UILayout

from ..activity import activity
from ..scene.world import set_picture

_previews: list[bpy.utils.previews.ImagePreviewCollection] = []
_shown: dict[str, np.ndarray] = {}  # by their place


def split_column(layout: UILayout, *, animated: bool = False) -> UILayout:
    column = layout.column()
    column.use_property_split = True
    column.use_property_decorate = animated
    return column


def columns_of(context: Context) -> float:
    """The region's width in Blender's grid units."""
    return context.region.width / (context.preferences.system.ui_scale or 1) / 20


def paragraph(
    layout: UILayout, context: Context, text: str, icon: str = "NONE", margin: int = 11
) -> None:
    column = layout.column(align=True)
    for index, line in enumerate(
        textwrap.wrap(text, max(12, int(columns_of(context) * 3.05) - margin))
    ):
        column.label(
            text=line, icon="BLANK1" if index and icon != "NONE" else icon, translate=False
        )


def progress(layout: UILayout) -> None:
    row = layout.row(align=True)
    row.progress(factor=activity.progress.fraction, text=activity.progress.message)
    row.operator("panfusion.cancel", text="", icon="X")


def note(layout: UILayout, context: Context) -> None:
    if activity.note:
        box = layout.box()
        box.alert = activity.failed
        paragraph(box, context, activity.note, "ERROR" if activity.failed else "INFO")


def picture(place: str) -> int:
    """The icon of one of the activity's pictures.

    Blender caches an icon, so each new picture gets a new one.
    """
    if not _previews:
        _previews.append(bpy.utils.previews.new())
    previews = _previews[0]
    pixels = activity.pictures[place]
    key = f"{place} {id(pixels)}"
    old = _shown.get(place)
    if old is not pixels:
        if old is not None:
            del previews[f"{place} {id(old)}"]
        set_picture(previews.new(key), pixels)
        _shown[place] = pixels
    return previews[key].icon_id


def release() -> None:
    _shown.clear()
    while _previews:
        bpy.utils.previews.remove(_previews.pop())
