"""Rooms as artists build them, each with something that is easy to get wrong."""

from collections.abc import Callable

import bpy
import numpy as np
from bpy.types import Object

from examples.interior import finishes, living_room
from examples.interior.building import Builder, Window, camera
from examples.interior.furniture import Furniture
from examples.interior.shapes import Frame


def _rectangle(width: float, depth: float) -> list[tuple[float, float]]:
    return [
        (-width / 2, -depth / 2),
        (width / 2, -depth / 2),
        (width / 2, depth / 2),
        (-width / 2, depth / 2),
    ]


def _meshes() -> list[Object]:
    return [thing for thing in bpy.context.scene.objects if thing.type == "MESH"]


def _lamp(kind: str, watts: float, location: tuple[float, float, float]) -> Object:
    thing = bpy.data.objects.new("Lamp", bpy.data.lights.new("Lamp", kind))
    thing.data.energy = watts
    thing.location = location
    bpy.context.scene.collection.objects.link(thing)
    return thing


def small_window() -> None:
    Builder((0.62, 0.68, 0.64)).room(_rectangle(4, 4.6), 2.5, {1: [Window(2, 3.1, 0.95, 2.1)]})
    furniture = Furniture()
    furniture.bed(Frame("Bed", -0.2, 2.3, 180))
    furniture.plant(Frame("Plant", 1.6, 1.9))
    camera((-1.3, -2, 1.4), (0.4, 2.3, 0.9))


def glazed_pavilion() -> None:
    """Two walls are single sheets of glass, and it stands on a lawn."""
    builder = Builder()
    outline = _rectangle(7, 6)
    builder.slab(outline, -0.2, 0, finishes.paint("Concrete", (0.42, 0.41, 0.39), 0.4))
    builder.slab(outline, 2.8, 3, builder.white)
    builder.wall(outline[2], outline[3], 2.8)
    builder.wall(outline[0], outline[1], 2.8)
    for x in (-3.5, 3.5):
        Frame("Glazing").box((x - 0.006, -3, 0), (x + 0.006, 3, 2.8), builder.glass)
    Frame("Lawn").box(
        (-40, -40, -0.4), (40, 40, -0.2), finishes.paint("Grass", (0.07, 0.17, 0.03), 0.9)
    )
    Furniture().lounge(0.6, 3)
    camera((-2.2, -2.4, 1.3), (1.6, 3, 1.1))


def _gabled(
    eaves: float, ridge: float, windows: dict[int, list[Window]], *, skylights: bool
) -> None:
    builder = Builder()
    builder.room(_rectangle(5, 6), eaves, windows, ceiling=False)
    for y in (-3, 3):
        Frame("Gable").mesh(
            [(-2.5, y, eaves), (2.5, y, eaves), (0, y, ridge)], [(0, 1, 2)], builder.plaster
        )
    for side in (-1, 1):
        down = (0, 0.3, 0.68, 1.1)
        along = (-3.3, -1.2, -0.2, 0.9, 1.9, 3.3)
        points = [
            (side * 2.5 * share, y, ridge + (eaves - ridge) * share)
            for share in down
            for y in along
        ]
        cells = [6 * row + column for row in range(3) for column in range(5)]
        roof = Frame("Roof").mesh(
            points, [(at, at + 1, at + 7, at + 6) for at in cells], builder.white
        )
        roof.data.materials.append(builder.glass)
        if skylights and side > 0:
            for face in (6, 8):
                roof.data.polygons[face].material_index = 1


def pitched_roof() -> None:
    _gabled(2.5, 3.2, {3: [Window(1, 2.4, 0.8, 2.1), Window(3.4, 4.8, 0.8, 2.1)]}, skylights=False)
    furniture = Furniture()
    furniture.dining_table(Frame("Table", -0.3, 0.8, 90))
    furniture.shelves(Frame("Shelves", 0.6, 3, 180))
    camera((1.7, -2.5, 1.4), (-0.8, 3, 1.4))


def attic() -> None:
    """Lit by two skylights alone."""
    _gabled(1, 3.1, {}, skylights=True)
    Furniture().bed(Frame("Bed", 0, 3, 180))
    camera((-0.7, -2.6, 1.3), (0.3, 3, 1.3))


def double_height() -> None:
    builder = Builder()
    builder.room(_rectangle(7, 8), 5.6, {1: [Window(3, 7, 0.3, 5, 4, 4)]})
    Frame("Gallery").box((-3.5, -4, 2.6), (-1.2, 4, 2.85), builder.white)
    furniture = Furniture()
    furniture.lounge(1, 4)
    furniture.dining_table(Frame("Table", -2.2, 2, 90))
    camera((-2, -3.4, 1.5), (0.8, 4, 2), 20)


def window_behind() -> None:
    """L-shaped. One window is behind the camera, and the other is round the corner."""
    outline = [(-2.5, -3), (5.5, -3), (5.5, -0.5), (2.5, -0.5), (2.5, 2.5), (-2.5, 2.5)]
    Builder((0.75, 0.66, 0.55)).room(
        outline, 2.7, {0: [Window(0.6, 3, 0.8, 2.3, 3)], 1: [Window(0.5, 2, 0.8, 2.3)]}
    )
    Furniture().lounge(0, 2.5)
    camera((-0.9, -2.5, 1.3), (0.3, 2.5, 1))


def joined() -> None:
    """The shell, the glass and the furniture are one mesh."""
    Builder().room(_rectangle(5, 6), 2.7, {2: [Window(1.2, 3.8, 0.9, 2.4, 3)]})
    Furniture().dining_table(Frame("Table", 0.2, 1))
    for thing in _meshes():
        thing.select_set(True)
    bpy.context.view_layer.objects.active = _meshes()[0]
    bpy.ops.object.join()
    camera((-1.6, -2.5, 1.4), (0.5, 3, 1))


def curtains() -> None:
    """Sheer curtains from floor to ceiling cover the whole window."""
    walls = Builder().room(_rectangle(5, 5), 2.7, {3: [Window(0.8, 4.2, 0.1, 2.5, 4)]})
    furniture = Furniture()
    furniture.bed(Frame("Bed", 0, 2.5, 180))
    furniture.curtain(walls[3], 0.2, 4.8, 2.7)
    camera((1.7, -2.1, 1.3), (-1, 2.5, 1))


def dark_study() -> None:
    """Dark walls, a lamp and a sun of the artist's own, and a view exposure of +1."""
    Builder((0.07, 0.12, 0.1), (0.2, 0.1, 0.05)).room(
        _rectangle(5, 5), 2.9, {1: [Window(1.8, 3.6, 0.8, 2.6, 2, 3)]}
    )
    furniture = Furniture()
    furniture.lounge(0, 2.5)
    furniture.shelves(Frame("Shelves", -1.9, 2.5, 180))
    _lamp("POINT", 8, (1.6, 2.15, 1.5))
    _lamp("SUN", 2, (0, 0, 5))
    bpy.context.scene.view_settings.exposure = 1
    camera((-1.2, -2.2, 1.3), (0.6, 2.5, 1.1))


def windowless() -> None:
    Builder().room(_rectangle(5.5, 5.5), 2.6, {})
    Furniture().lounge(0, 2.75)
    camera((1.5, -2.4, 1.3), (-0.3, 2.75, 1.1))


def instanced() -> None:
    """A turned collection instance, in centimetres, with the 3D cursor left outside."""
    Builder((0.72, 0.55, 0.48)).room(_rectangle(6, 5), 2.8, {1: [Window(1, 4, 0, 2.3, 3)]})
    Furniture().lounge(0, 2.5)
    scene = bpy.context.scene
    flat = bpy.data.collections.new("Flat")
    for thing in _meshes():
        scene.collection.objects.unlink(thing)
        flat.objects.link(thing)
    holder = bpy.data.objects.new("Flat", None)
    scene.collection.objects.link(holder)
    holder.instance_type = "COLLECTION"
    holder.instance_collection = flat
    holder.location = (2000, 0, 0)
    holder.rotation_euler.z = np.radians(30)
    holder.scale = (100,) * 3
    scene.unit_settings.scale_length = 0.01
    camera((1960, -260, 130), (1930, 250, 105)).data.clip_end = 1e5


ROOMS: dict[str, Callable[[], None]] = {"living room": living_room.furnished} | {
    build.__name__.replace("_", " "): build
    for build in (
        small_window,
        glazed_pavilion,
        pitched_roof,
        attic,
        double_height,
        window_behind,
        joined,
        curtains,
        dark_study,
        windowless,
        instanced,
    )
}
