"""Two kinds of operator. Both turn a `Problem` into a note in the panel, and into a RuntimeError in a script."""

import time
from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty

from ..activity import activity
from ..link import NeedsDownload, Problem
from ..link.steps import Progress, Steps

ONCE = {"SKIP_SAVE"}  # an argument that is left out comes from the panel, not from the last call
POLL, REDRAW = 0.03, 0.15  # seconds


class Quick:
    """Does its work in `run`."""

    bl_options = {"UNDO"}
    properties: Any
    report: Any

    def given(self, name: str) -> bool:
        return name in self.properties.bl_rna.properties and self.properties.is_property_set(name)

    def run(self, context: Any) -> Any:
        raise NotImplementedError

    def execute(self, context: Any) -> set[str]:
        try:
            self.run(context)
        except Problem as problem:
            activity.note, activity.failed = str(problem), True
            self.report({"ERROR"}, str(problem))
            return {"CANCELLED"}
        return {"FINISHED"}


class SavesExr(Quick):
    """From a button, it asks where."""

    bl_options: set[str] = set()

    filepath: StringProperty(subtype="FILE_PATH")
    check_existing: BoolProperty(default=True, options={"HIDDEN"})
    filter_glob: StringProperty(default="*.exr", options={"HIDDEN"})

    def suggested_name(self) -> str:
        raise NotImplementedError

    def check(self, context: Any) -> bool:
        """Adds the extension in the file browser, so that it warns of the file that would really be replaced."""
        before, self.filepath = self.filepath, bpy.path.ensure_ext(self.filepath, ".exr")
        return before != self.filepath

    def invoke(self, context: Any, event: Any) -> set[str]:
        self.filepath = bpy.path.clean_name(self.suggested_name()) + ".exr"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}


def _redraw(context: Any) -> None:
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if (area.type, region.type) in (("VIEW_3D", "UI"), ("PREFERENCES", "WINDOW")):
                    region.tag_redraw()


class Slow(Quick):
    """`run` gives steps. They block a script, and run in the background from a button."""

    attended = False  # is somebody there to ask?
    _drawn: Progress | None = None
    _due = 0.0

    @classmethod
    def poll(cls: Any, context: Any) -> bool:
        cls.poll_message_set("PanFusion is already at work")
        return activity.steps is None

    def _advance(self, context: Any, steps: Steps[str] | None) -> set[str] | None:
        """Take a step, or with None begin. Returns the outcome once there is one."""
        try:
            if steps is None:
                activity.stop()
                activity.steps = self._steps = self.run(context)
            if progress := next(self._steps):
                activity.progress = progress
                if progress.picture is not None:
                    activity.pictures["live"] = progress.picture
        except StopIteration as end:
            activity.stop(end.value)
            self.report({"INFO"}, end.value)
            return {"FINISHED"}
        except Problem as problem:
            asking = isinstance(problem, NeedsDownload)
            activity.stop(str(problem), failed=not asking)
            activity.needs_download = asking
            self.report({"INFO" if asking else "ERROR"}, str(problem))
            return {"CANCELLED"}
        except BaseException as error:
            activity.stop(f"Something unforeseen went wrong: {error!r}. See the system console", failed=True)
            raise
        return None

    def execute(self, context: Any) -> set[str]:
        outcome = self._advance(context, None)
        try:
            while outcome is None:
                time.sleep(POLL / 3)
                outcome = self._advance(context, self._steps)
        except KeyboardInterrupt:
            activity.stop("Cancelled")
            raise
        return outcome

    def invoke(self, context: Any, event: Any) -> set[str]:
        if bpy.app.background:
            return self.execute(context)
        self.attended = True
        if outcome := self._advance(context, None):
            return outcome
        self._timer = context.window_manager.event_timer_add(POLL, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        outcome: set[str] | None = {"CANCELLED"}
        try:
            if activity.steps is self._steps:
                outcome = self._advance(context, self._steps)
        finally:
            if outcome is not None:
                self.cancel(context)
            if outcome is not None or (activity.progress != self._drawn and time.monotonic() > self._due):
                self._drawn, self._due = activity.progress, time.monotonic() + REDRAW
                _redraw(context)
        return outcome or {"PASS_THROUGH"}

    def cancel(self, context: Any) -> None:
        """Blender also calls this when another file is opened or the window closes."""
        if timer := self.__dict__.pop("_timer", None):
            context.window_manager.event_timer_remove(timer)
            if activity.steps is self._steps:
                activity.stop()
