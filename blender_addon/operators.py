"""Generate, cancel and restore."""

import secrets
import time
from dataclasses import dataclass
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from . import settings, stand_in, world
from .link import Problem
from .link.generation import Generation
from .room import Room, read_room

POLL = 0.05  # seconds
_ONCE = {"SKIP_SAVE"}  # an argument that is left out comes from the panel, not from the last call


@dataclass
class Activity:
    """What the panel shows: the generation that runs in the background, or how the last one ended."""

    generation: Generation | None = None
    note: str = ""
    failed: bool = False

    def stop(self, note: str = "", *, failed: bool = False) -> None:
        if self.generation is not None:
            self.generation.cancel()
        self.generation, self.note, self.failed = None, note, failed


activity = Activity()


class Generate(bpy.types.Operator):
    """Make an HDRI from the prompt and the room, and light the scene with it"""

    bl_idname = "panfusion.generate"
    bl_label = "Generate Environment"
    bl_options = {"UNDO"}

    prompt: StringProperty(options=_ONCE)
    negative_prompt: StringProperty(options=_ONCE)
    seed: IntProperty(options=_ONCE)
    size: IntProperty(options=_ONCE)
    room: EnumProperty(items=settings.ROOMS, options=_ONCE)
    collection: StringProperty(options=_ONCE)
    viewpoint: EnumProperty(items=settings.VIEWPOINTS, options=_ONCE)
    viewpoint_object: StringProperty(options=_ONCE)
    let_light_through: BoolProperty(options=_ONCE)

    @classmethod
    def poll(cls, context: Any) -> bool:
        cls.poll_message_set("A generation is already running")
        return activity.generation is None

    def _given(self, name: str) -> bool:
        return self.properties.is_property_set(name)

    def _option(self, context: Any, name: str) -> Any:
        return getattr(self if self._given(name) else context.scene.panfusion, name)

    def _named(self, context: Any, name: str, among: Any, what: str) -> Any:
        value = self._option(context, name)
        if (found := among.get(value) if isinstance(value, str) else value) is None:
            raise Problem(f"There is no {what} named '{value}'" if value else f"Choose the {what}")
        return found

    def _read_room(self, context: Any) -> Room | None:
        # Naming a collection or an object is enough to choose it.
        room = "COLLECTION" if self._given("collection") and not self._given("room") else self._option(context, "room")
        named = self._given("viewpoint_object") and not self._given("viewpoint")
        viewpoint = "OBJECT" if named else self._option(context, "viewpoint")
        if room == "NONE":
            return None
        chosen = None
        if room == "SELECTED":
            chosen = list(context.view_layer.objects.selected)
        elif room == "COLLECTION":
            chosen = list(self._named(context, "collection", bpy.data.collections, "room collection").all_objects)

        depsgraph = context.evaluated_depsgraph_get()
        if viewpoint == "CURSOR":
            return read_room(depsgraph, context.scene.cursor.location, chosen, stand=True)
        if viewpoint == "OBJECT":
            eye = self._named(context, "viewpoint_object", bpy.data.objects, "viewpoint object")
        elif (eye := context.scene.camera) is None:
            raise Problem("The scene has no camera. Add one, or see the room from the 3D cursor")
        return read_room(depsgraph, eye.evaluated_get(depsgraph).matrix_world.translation, chosen)

    def _begin(self, context: Any) -> Generation:
        request = {name: self._option(context, name) for name in ("prompt", "negative_prompt", "seed", "size")}
        if not request["prompt"].strip():
            raise Problem("The prompt is empty. Describe the place, such as 'a sunlit loft'")
        if context.scene.panfusion.new_seed and not self._given("seed"):
            request["seed"] = secrets.randbelow(2**31)
        room = self._read_room(context)
        # An undo may come before the result does, and would leave any reference to Blender's data dangling.
        self._scene, self._request, self._fitted = context.scene.session_uid, request, room is not None
        self._stand_ins = room.objects if room and self._option(context, "let_light_through") else frozenset()
        self._generation = Generation(settings.backend(context), request, room.distances if room else None)
        activity.generation = self._generation
        return self._generation

    def _apply(self, exr: bytes) -> set[str]:
        if (scene := next((one for one in bpy.data.scenes if one.session_uid == self._scene), None)) is None:
            raise Problem("The scene was deleted while its world was being generated")
        world.install(scene, exr, self._request["prompt"], self._request["seed"])
        stand_in.let_light_through(scene, self._stand_ins)
        scene.panfusion.seed = self._request["seed"]
        activity.stop("Fitted to the room" if self._fitted else "No room: made from the prompt alone")
        self.report({"INFO"}, activity.note)
        return {"FINISHED"}

    def _fail(self, problem: Problem) -> set[str]:
        activity.stop(str(problem), failed=True)
        self.report({"ERROR"}, str(problem))
        return {"CANCELLED"}

    def execute(self, context: Any) -> set[str]:
        try:
            generation = self._begin(context)
            while (exr := generation.tick()) is None:
                time.sleep(POLL)
            return self._apply(exr)
        except Problem as problem:
            return self._fail(problem)
        finally:
            activity.stop(activity.note, failed=activity.failed)

    def invoke(self, context: Any, event: Any) -> set[str]:
        if bpy.app.background:
            return self.execute(context)
        try:
            self._begin(context)
        except Problem as problem:
            return self._fail(problem)
        self._timer = context.window_manager.event_timer_add(2 * POLL, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        if event.type != "TIMER":
            return {"PASS_THROUGH"}
        outcome = {"CANCELLED"}
        try:
            if activity.generation is self._generation:
                exr = self._generation.tick()
                outcome = {"PASS_THROUGH"} if exr is None else self._apply(exr)
        except Problem as problem:
            self._fail(problem)
        finally:
            if outcome != {"PASS_THROUGH"}:
                self.cancel(context)
            for window in context.window_manager.windows:
                for area in window.screen.areas:
                    for region in area.regions:
                        if area.type == "VIEW_3D" and region.type == "UI":
                            region.tag_redraw()
        return outcome

    def cancel(self, context: Any) -> None:
        """Blender also calls this when another file is opened or the window closes."""
        context.window_manager.event_timer_remove(self._timer)
        if activity.generation is self._generation:
            activity.stop()


class Cancel(bpy.types.Operator):
    """Stop generating, and leave the scene as it is"""

    bl_idname = "panfusion.cancel"
    bl_label = "Cancel"

    def execute(self, context: Any) -> set[str]:
        activity.stop("Cancelled")
        return {"FINISHED"}


class Restore(bpy.types.Operator):
    """Go back to your own world, and let the room block light again. Generated worlds stay in the file"""

    bl_idname = "panfusion.restore"
    bl_label = "Restore My World"
    bl_options = {"UNDO"}

    def execute(self, context: Any) -> set[str]:
        world.restore(context.scene)
        stand_in.restore(context.scene)
        activity.note = ""
        return {"FINISHED"}


CLASSES = (Generate, Cancel, Restore)
