"""The demo's two scenes."""

import bpy

from . import finishes
from .building import Builder, Window, camera
from .furniture import Furniture
from .shapes import Frame


def furnished() -> None:
    """A living room with tall, glazed windows."""
    windows = [Window(0.5, 2.3, 0.25, 2.7, 2, 3), Window(2.9, 4.7, 0.25, 2.7, 2, 3)]
    walls = Builder().room([(-3, -3), (3.2, -3), (3.2, 2.4), (-3, 2.4)], 3, {3: windows})
    furniture = Furniture()
    furniture.lounge(-0.45, 2.4)
    furniture.sofa(Frame("Armchair", 1.95, 0.3, 78), seats=1)
    furniture.shelves(Frame("Shelves", 2.2, 2.4, 180))
    furniture.plant(Frame("Plant", -2.35, 1.85))
    furniture.curtain(walls[3], 0.08, 0.55, 2.95)
    furniture.curtain(walls[3], 2.3, 2.9, 2.95)
    camera((0.9, -2.7, 1.25), (-0.65, 2.4, 1.15), 24)


def blockout() -> None:
    """An L-shaped shell with no materials, and a grey ball, a chrome ball and Suzanne on a plinth."""
    outline = [(-2.5, -2), (4, -2), (4, 1), (1, 1), (1, 4), (-2.5, 4)]
    points = [(x, y, z) for z in (0, 2.8) for x, y in outline]
    sides = [(index, (index + 1) % 6, (index + 1) % 6 + 6, index + 6) for index in range(6)]
    Frame("Room").mesh(points, [*sides, range(6), range(6, 12)], None)
    Frame("Plinth").box(
        (0.55, -1.25, 0), (1.25, 0.65, 0.7), finishes.paint("Plinth", (0.35,) * 3), 0.01
    )
    for y, finish in (
        (0.3, finishes.paint("Grey", (0.18,) * 3)),
        (-0.9, finishes.paint("Chrome", (0.95,) * 3, 0.02, 1)),
    ):
        bpy.ops.mesh.primitive_uv_sphere_add(
            segments=64, ring_count=32, radius=0.27, location=(0.9, y, 0.97)
        )
        bpy.ops.object.shade_smooth()
        bpy.context.object.data.materials.append(finish)
    bpy.ops.mesh.primitive_monkey_add(size=0.48, location=(0.9, -0.3, 0.935), rotation=(0, 0, -1.4))
    bpy.ops.object.shade_smooth()
    bpy.context.object.modifiers.new("Smooth", "SUBSURF")
    camera((-2.1, -0.9, 1.3), (0.9, -0.3, 0.95), 20)
