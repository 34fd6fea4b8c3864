"""Measures how truly a painted room lights objects away from where its panorama was taken.

    python -m benchmarks.painted_light

Cycles renders a furnished room's panorama, and grey balls at five places in it. The furniture and
the lamps are then deleted, the add-on is given that panorama as if a model had painted it, and the
balls are rendered again.
"""

import sys
from types import ModuleType
from unittest.mock import patch

import bpy
import numpy as np
from bpy.types import Object
from panfusion_backend.tasks.result import Result, with_light

from benchmarks.blender import render_linear, run_with_addon
from benchmarks.rooms import ROOMS
from examples.light_a_room import MODULE
from panfusion.imaging.color import LUMA
from panfusion.runtime.files import muted

NAMES = ("living room", "small window", "pitched roof", "windowless")
PROMPTS = {"overcast": "an overcast room", "night": "a room at night", "sunny": "a sunlit room"}
EYE = (0, 0, 1.6)
PLACES = np.array(
    [(0, 0, 0), (0.6, 0.4, -0.1), (-0.6, 0.4, 0.15), (0.6, -0.6, 0.15), (-0.6, -0.6, -0.35)]
)
RADIUS = 0.08


def _panoramic_camera() -> Object:
    camera = bpy.context.scene.camera
    camera.data.type = "PANO"
    camera.data.panorama_type = "EQUIRECTANGULAR"
    camera.data.clip_start = 0.001
    camera.data.shift_y = 0
    camera.rotation_euler = (np.pi / 2, 0, -np.pi / 2)
    return camera


def panorama() -> np.ndarray:
    """With the lamps and the sun in it, as a photographed HDRI has them."""
    _panoramic_camera().location = EYE
    for thing in bpy.context.scene.objects:
        thing.visible_camera = True
    bpy.context.scene.cycles.diffuse_bounces -= 1  # a ball takes one of them for itself
    return render_linear(256, 128, 48)


def balls(places: np.ndarray) -> np.ndarray:
    """The luminance of 16 patches on the front of each ball, and 16 on its back: (balls, 32)."""
    bpy.ops.mesh.primitive_uv_sphere_add(radius=RADIUS)
    bpy.ops.object.shade_smooth()
    ball = bpy.context.object
    camera = _panoramic_camera()
    camera.data.type = "ORTHO"
    camera.data.ortho_scale = 1.4 * RADIUS
    seen = []
    for place in places:
        ball.location = place
        for side in (-1, 1):
            camera.location = place + np.array([0, side * 2 * RADIUS, 0])
            camera.rotation_euler = (np.pi / 2, 0, (side + 1) * np.pi / 2)
            seen.append(
                (render_linear(12, 12, 256) @ LUMA).reshape(4, 3, 4, 3).mean((1, 3)).ravel()
            )
    bpy.data.objects.remove(ball)
    return np.reshape(seen, (len(places), -1))


def paint_with(radiance: np.ndarray, generation: ModuleType) -> None:
    """Generate, with this panorama in place of the backend's. `generation` is the add-on's module
    of that name.
    """
    header = with_light(radiance, {})
    result = generation.Result(
        Result(radiance, header).encode("exr"), np.zeros((8, 16, 3), np.uint8), header, []
    )

    def answer(*_: object) -> object:
        yield None
        return result

    with patch.object(generation, "generate", answer), muted(1):
        bpy.ops.panfusion.generate(prompt="the true panorama", room_use="PAINT")


def errors(name: str, prompt: str) -> tuple[float, float]:
    """In stops: with the panorama as a world alone, and as the add-on lights the room."""
    with muted(1):
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        ROOMS[name]()
        bpy.ops.panfusion.generate(prompt=prompt, seed=1)
    scene = bpy.context.scene
    scene.cycles.sample_clamp_indirect = 0
    # The true room shows its sky as bright as it lights, and its sun in that sky.
    controls = sys.modules[f"{MODULE}.scene.controls"].sockets(scene.world)
    controls["view"].default_value = np.dot(controls["gain"].default_value, LUMA)
    controls["gain"].default_value = (controls["view"].default_value,) * 3
    floor = max(
        (thing for thing in scene.objects if thing.name.startswith("Slab")),
        key=lambda one: one.dimensions.x,
    )
    places = EYE + PLACES * (floor.dimensions.x / 2, floor.dimensions.y / 2, 1.5)
    truth = balls(places)
    radiance = panorama()

    bpy.ops.panfusion.restore()
    shell = ("Wall", "Slab", "Roof", "Gable", "Gallery", "Camera")
    bpy.data.batch_remove([one for one in scene.objects if not one.name.startswith(shell)])
    glass = bpy.data.materials["Glass"]
    bpy.data.batch_remove(
        [
            one
            for one in scene.objects
            if one.active_material in (glass, bpy.data.materials["Sheer"])
        ]
    )
    paint_with(radiance, sys.modules[f"{MODULE}.link.generation"])
    local = balls(places)
    bpy.ops.panfusion.project(enable=False)
    return float(np.abs(np.log2(balls(places) / truth)).mean()), float(
        np.abs(np.log2(local / truth)).mean()
    )


def main() -> None:
    print("| room | light | world alone | painted walls and lamps |")
    rows = []
    for name in sys.argv[1:] or NAMES:
        for light, prompt in PROMPTS.items():
            rows.append(errors(name, prompt))
            print(f"| {name} | {light} | {rows[-1][0]:.2f} | {rows[-1][1]:.2f} |", flush=True)
    print("| mean | | {:.2f} | {:.2f} |".format(*np.mean(rows, 0)))


if __name__ == "__main__":
    run_with_addon(main)
