"""Walls, windows and roofs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import bpy
import numpy as np
from bpy.types import Material, Object
from mathutils import Vector

from . import finishes
from .shapes import Frame, Point

THICKNESS = 0.22


@dataclass(frozen=True)
class Window:
    left: float  # along its wall
    right: float
    sill: float
    head: float
    columns: int = 2
    rows: int = 1
    glazed: bool = True


class Builder:
    def __init__(
        self, walls: finishes.Colour = (0.8, 0.78, 0.75), floor: finishes.Colour = (0.6, 0.46, 0.32)
    ) -> None:
        self.plaster = finishes.paint("Plaster", walls)
        self.white = finishes.paint("White", (0.82, 0.82, 0.81), 0.5)
        self.floor = finishes.boards("Floor", floor)
        self.steel = finishes.paint("Steel", (0.025, 0.025, 0.028), 0.45)
        self.glass = finishes.glass()

    def _window(self, frame: Frame, window: Window) -> None:
        for x in np.linspace(window.left + 0.02, window.right - 0.02, window.columns + 1):
            frame.box((x - 0.02, -0.15, window.sill), (x + 0.02, -0.09, window.head), self.steel)
        for z in np.linspace(window.sill + 0.015, window.head - 0.015, window.rows + 1):
            frame.box(
                (window.left, -0.145, z - 0.015), (window.right, -0.095, z + 0.015), self.steel
            )
        if window.glazed:
            frame.box(
                (window.left, -0.124, window.sill), (window.right, -0.116, window.head), self.glass
            )

    def wall(
        self, start: Point, end: Point, height: float, windows: Sequence[Window] = ()
    ) -> Frame:
        """The room lies to its left.

        In the frame that it returns, X runs along it, and Y into the room.
        """
        frame = Frame(
            "Wall",
            start[0],
            start[1],
            math.degrees(math.atan2(end[1] - start[1], end[0] - start[0])),
        )
        length = math.dist(start, end)
        edge = 0.0
        for window in windows:
            frame.box((edge, -THICKNESS, 0), (window.left, 0, height), self.plaster)
            frame.box((window.left, -THICKNESS, 0), (window.right, 0, window.sill), self.plaster)
            frame.box(
                (window.left, -THICKNESS, window.head), (window.right, 0, height), self.plaster
            )
            self._window(frame, window)
            edge = window.right
        frame.box((edge, -THICKNESS, 0), (length, 0, height), self.plaster)
        frame.box((0, 0, 0), (length, 0.015, 0.09), self.white)
        return frame

    def slab(self, outline: Sequence[Point], low: float, high: float, material: Material) -> Object:
        least = np.min(outline, 0) - THICKNESS
        most = np.max(outline, 0) + THICKNESS
        return Frame("Slab").box((*least, low), (*most, high), material)

    def room(
        self,
        outline: Sequence[Point],
        height: float,
        windows: dict[int, list[Window]],
        *,
        ceiling: bool = True,
    ) -> list[Frame]:
        """`outline` runs anticlockwise, and `windows` are by the number of their wall."""
        self.slab(outline, -0.2, 0, self.floor)
        if ceiling:
            self.slab(outline, height, height + 0.2, self.white)
        sides = zip(outline, [*outline[1:], outline[0]], strict=True)
        return [
            self.wall(start, end, height, windows.get(index, ()))
            for index, (start, end) in enumerate(sides)
        ]


def camera(position: Point, target: Point, lens: float = 22) -> Object:
    """It stays level and shifts its frame, as an architect's does."""
    data = bpy.data.cameras.new("Camera")
    thing = bpy.context.scene.camera = bpy.data.objects.new("Camera", data)
    bpy.context.scene.collection.objects.link(thing)
    ahead = Vector(target) - Vector(position)
    thing.location = position
    thing.rotation_euler = (math.pi / 2, 0, math.atan2(-ahead.x, ahead.y))
    data.lens = lens
    data.shift_y = ahead.z / ahead.xy.length * lens / data.sensor_width
    return thing
