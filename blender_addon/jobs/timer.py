"""Runs the work of a button from a timer.

A modal operator would not do: Blender ends one when its window closes, and does not autosave while
one runs.
"""

import time

import bpy

from ..activity import activity

POLL = 0.03  # seconds
REDRAW = 0.15  # seconds
# These hold on to the scene's data until they end.
_GESTURES = ("TRANSFORM_OT_", "SCULPT_OT_", "PAINT_OT_")


def _redraw() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if (area.type, region.type) in (("VIEW_3D", "UI"), ("PREFERENCES", "WINDOW")):
                    region.tag_redraw()


def _is_scene_in_use() -> bool:
    running = (
        one
        for window in bpy.context.window_manager.windows
        for one in window.modal_operators
        if one
    )
    return bpy.app.is_job_running("RENDER") or any(
        one.bl_idname.startswith(_GESTURES) for one in running
    )


class Ticker:
    """A timer for the activity's present work.

    `undo_label` names the undo step that it leaves, if any.
    """

    def __init__(self, undo_label: str | None) -> None:
        self._steps = activity.steps
        self._undo_label = undo_label
        self._drawn = activity.progress
        self._next_redraw = 0.0

    def start(self) -> None:
        bpy.app.timers.register(self, first_interval=POLL, persistent=True)

    def _step(self) -> None:
        windows = bpy.context.window_manager.windows
        # A timer has no window of its own.
        with bpy.context.temp_override(**{"window": windows[0]} if windows else {}):
            activity.advance()
            if activity.steps is None and activity.has_succeeded and self._undo_label is not None:
                bpy.ops.ed.undo_push(message=self._undo_label)

    def __call__(self) -> float | None:
        """Returns when to be called again."""
        try:
            if activity.steps is self._steps and not (activity.needs_scene and _is_scene_in_use()):
                self._step()
        finally:
            is_over = activity.steps is not self._steps
            if is_over or (
                activity.progress != self._drawn and time.monotonic() > self._next_redraw
            ):
                self._drawn = activity.progress
                self._next_redraw = time.monotonic() + REDRAW
                _redraw()
        return None if is_over else POLL
