"""Simple meshes, placed in the frame of a piece of furniture or of a wall."""

import math
from collections.abc import Sequence
from itertools import product

import bpy
import numpy as np
from bpy.types import Material, Object
from mathutils import Euler, Matrix, Vector
from numpy.typing import ArrayLike

Point = Sequence[float]
_BOX = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


class Frame:
    """Its origin is at (x, y, z), and it is turned about Z by some degrees."""

    def __init__(
        self, name: str, x: float = 0, y: float = 0, turn: float = 0, z: float = 0
    ) -> None:
        self.name = name
        self.matrix = Matrix.Translation((x, y, z)) @ Matrix.Rotation(math.radians(turn), 4, "Z")

    def mesh(
        self, vertices: ArrayLike, faces: Sequence[Sequence[int]], material: Material | None
    ) -> Object:
        data = bpy.data.meshes.new(self.name)
        data.from_pydata(np.asarray(vertices, float).tolist(), [], faces)
        if material is not None:
            data.materials.append(material)
        thing = bpy.data.objects.new(self.name, data)
        thing.matrix_world = self.matrix
        bpy.context.scene.collection.objects.link(thing)
        return thing

    def box(self, low: Point, high: Point, material: Material | None, bevel: float = 0) -> Object:
        thing = self.mesh(list(product(*map(sorted, zip(low, high, strict=True)))), _BOX, material)
        if bevel:
            modifier = thing.modifiers.new("Bevel", "BEVEL")
            modifier.width = bevel
            modifier.segments = 3
            modifier.harden_normals = True
            thing.data.shade_smooth()
        return thing

    def grid(self, points: np.ndarray, material: Material) -> Object:
        """A smooth surface through (rows, columns, 3) points."""
        rows, columns = points.shape[:2]
        corners = [row * columns + column for row, column in np.ndindex(rows - 1, columns - 1)]
        faces = [(at, at + 1, at + columns + 1, at + columns) for at in corners]
        thing = self.mesh(points.reshape(-1, 3), faces, material)
        thing.data.shade_smooth()
        return thing

    def lathe(self, centre: Point, profile: Sequence[Point], material: Material) -> Object:
        """`profile` holds radii and heights, from the bottom up."""
        turns = np.linspace(0, 2 * np.pi, 33)
        rings = [
            np.stack([r * np.cos(turns), r * np.sin(turns), np.full(33, z)], 1) for r, z in profile
        ]
        thing = self.grid(np.array(rings) + centre, material)
        thing.data.set_sharp_from_angle(angle=0.7)
        return thing

    def rod(self, start: Point, end: Point, radius: float, material: Material) -> Object:
        along = Vector(end) - Vector(start)
        thing = self.lathe(
            (0, 0, 0), [(0, 0), (radius, 0), (radius, along.length), (0, along.length)], material
        )
        thing.data.transform(Matrix.LocRotScale(start, along.to_track_quat("Z", "Y"), None))
        return thing

    def cushion(
        self,
        centre: Point,
        size: Point,
        material: Material,
        lean: Point = (0, 0, 0),
        puff: float = 0.3,
    ) -> Object:
        """A rounded box.

        `lean` is in degrees, and `puff` goes from square at 0 to an ellipsoid at 1.
        """
        rise, turn = np.meshgrid(
            np.linspace(-np.pi / 2, np.pi / 2, 17), np.linspace(0, 2 * np.pi, 41), indexing="ij"
        )

        def squared(values: np.ndarray, power: float) -> np.ndarray:
            return np.sign(values) * np.abs(values.round(9)) ** power

        ring = squared(np.cos(rise), puff)
        points = [
            ring * squared(np.cos(turn), 0.2),
            ring * squared(np.sin(turn), 0.2),
            squared(np.sin(rise), puff),
        ]
        thing = self.grid(np.stack(points, -1) * size / 2, material)
        thing.data.transform(Matrix.LocRotScale(centre, Euler(np.radians(lean)), None))
        return thing
