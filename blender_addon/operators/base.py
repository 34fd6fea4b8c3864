"""Two kinds of operator.

Both turn a `Problem` into a note in the panel, and into a RuntimeError in a script.
"""

import time
from collections.abc import Callable

import bpy
from bpy.props import BoolProperty, StringProperty
from bpy.types import Context, Event

from ..activity import activity
from ..jobs import timer
from ..link import Problem
from ..link.steps import Steps

ONCE = {"SKIP_SAVE"}  # an argument that is left out comes from the panel, not from the last call
# Without this option, a path that starts with "//" gives a warning.
BLEND_RELATIVE = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


class Quick:
    """Does its work in `run`."""

    bl_options = {"UNDO"}
    properties: bpy.types.OperatorProperties
    report: Callable[[set[str], str], None]

    def given(self, name: str) -> bool:
        return name in self.properties.bl_rna.properties and self.properties.is_property_set(name)

    def run(self, context: Context) -> object:
        raise NotImplementedError

    def execute(self, context: Context) -> set[str]:
        try:
            self.run(context)
        except Problem as problem:
            activity.note = str(problem)
            activity.failed = True
            self.report({"ERROR"}, str(problem))
            return {"CANCELLED"}
        return {"FINISHED"}


class SavesExr(Quick):
    """From a button, it asks where."""

    bl_options: set[str] = set()

    filepath: StringProperty(subtype="FILE_PATH", options=BLEND_RELATIVE)
    check_existing: BoolProperty(default=True, options={"HIDDEN"})
    filter_glob: StringProperty(default="*.exr", options={"HIDDEN"})

    def suggested_name(self) -> str:
        raise NotImplementedError

    def check(self, context: Context) -> bool:
        """Adds the extension in the file browser, so that it warns of the file that would really be
        replaced.
        """
        before = self.filepath
        self.filepath = bpy.path.ensure_ext(self.filepath, ".exr")
        return before != self.filepath

    def invoke(self, context: Context, event: Event) -> set[str]:
        self.filepath = bpy.path.clean_name(self.suggested_name()) + ".exr"
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}


def has_window() -> bool:
    return not bpy.app.background


class Slow(Quick):
    """`run` gives steps. They block a script, and run in the background from a button.

    The operator is freed after the first step, so the steps must not refer to it or to the context
    after that.
    """

    bl_label: str
    attended = False  # is somebody there to ask?
    needs_scene = True

    def run(self, context: Context) -> Steps[str]:
        raise NotImplementedError

    @classmethod
    def poll(cls: type[bpy.types.Operator], context: Context) -> bool:
        cls.poll_message_set("PanFusion is already at work")
        return activity.steps is None

    def _begin(self, context: Context) -> None:
        def steps() -> Steps[str]:
            return (yield from self.run(context))

        activity.stop()
        activity.steps = steps()
        activity.needs_scene = self.needs_scene
        activity.advance()

    def _outcome(self) -> set[str]:
        self.report({"ERROR" if activity.failed else "INFO"}, activity.note)
        return {"FINISHED" if activity.has_succeeded else "CANCELLED"}

    def execute(self, context: Context) -> set[str]:
        self._begin(context)
        try:
            while activity.steps is not None:
                time.sleep(timer.POLL / 3)
                activity.advance()
        except KeyboardInterrupt:
            activity.stop("Cancelled")
            raise
        return self._outcome()

    def invoke(self, context: Context, event: Event) -> set[str]:
        if not has_window():
            return self.execute(context)
        self.attended = True
        self._begin(context)
        if activity.steps is None:
            return self._outcome()
        timer.Ticker(self.bl_label if "UNDO" in self.bl_options else None).start()
        # It is handled, but has changed nothing yet, and so leaves no undo step.
        return {"INTERFACE"}
