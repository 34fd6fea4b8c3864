"""Adjusting the world."""

import math

import bpy
from bpy.props import BoolProperty, FloatProperty, IntProperty
from bpy.types import Context

from ..link import Problem
from ..scene import controls, ground, sun_lamp, walls, world
from .base import ONCE, Quick

_ADJUSTABLE = ("rotation", "exposure", "temperature", "background", "blur", "height", "radius")


class Adjust(Quick, bpy.types.Operator):
    """Set the world's controls"""

    bl_idname = "panfusion.adjust"
    bl_label = "Adjust"

    frame: IntProperty(options=ONCE, description="Also set keyframes, at this frame")

    def run(self, context: Context) -> None:
        sockets = world.controls_of(context.scene.world)
        names = list(filter(self.given, _ADJUSTABLE))
        if wrong := [name for name in names if not math.isfinite(getattr(self, name))]:
            raise Problem(f"{wrong[0]} must be a number")
        for name in names:
            sockets[name].default_value = (
                math.radians(self.rotation) if name == "rotation" else getattr(self, name)
            )
            if self.given("frame"):
                sockets[name].keyframe_insert("default_value", frame=self.frame)


for _name in _ADJUSTABLE:
    _input = (controls.AIM | controls.GRADE)[_name]
    Adjust.__annotations__[_name] = FloatProperty(
        name=_input.label, min=_input.low, max=_input.high, options=ONCE
    )


class _Switch(Quick):
    enable: BoolProperty(default=True, options=ONCE)


class SunLamp(_Switch, bpy.types.Operator):
    """Turn the panorama's sun or main light into a sun lamp that follows it. The total light stays the same"""

    bl_idname = "panfusion.sun_lamp"
    bl_label = "Sun Lamp"

    def run(self, context: Context) -> None:
        sun_lamp.set_enabled(context.scene, self.enable)


class Ground(_Switch, bpy.types.Operator):
    """Project the panorama onto the ground, so that objects stand on it, and add a shadow catcher for Cycles"""

    bl_idname = "panfusion.ground"
    bl_label = "Ground"

    def run(self, context: Context) -> None:
        ground.set_enabled(context.scene, self.enable)


class Project(_Switch, bpy.types.Operator):
    """Show the panorama on the room's walls, and light the room from them, so that the light changes as objects move"""

    bl_idname = "panfusion.project"
    bl_label = "Project onto Walls"

    def run(self, context: Context) -> None:
        source = context.scene.world
        walls.project(context.scene, self.enable)
        if world.is_generated(source) and not world.lights_room(source):
            source[world.RECORD][walls.WANTED] = self.enable


CLASSES = (Adjust, SunLamp, Ground, Project)
