"""Draws the manual's comparisons, from the HDRIs inside bpy, which nothing was trained on.

    python -m benchmarks.pictures docs/images

balls.jpg has a grey ball, a chrome ball and their shadows in Cycles, under true, 8-bit and
recovered light. poles.jpg has pinched poles, seen straight on, before and after the repair.
"""

import os
import sys
import tempfile
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object
from panfusion_backend.tasks.requests import EnhanceRequest, GenerateRequest
from panfusion_backend.tasks.runner import Runner
from PIL import Image, ImageDraw

from benchmarks.lighting import blender_hdris, load
from panfusion.formats.export import encode_exr, encode_png, tone_map
from panfusion.formats.pictures import decode_picture
from panfusion.hdr import expand
from panfusion.hdr.measure import irradiance, soft
from panfusion.imaging.color import LUMA, from_srgb8, to_srgb8
from panfusion.imaging.resize import resize
from panfusion.imaging.warp import View
from panfusion.models.store import ModelSpec
from panfusion.runtime.files import muted

HDRIS = {path.stem: load(path) for path in blender_hdris()}


def sheet(rows: list[list[tuple[str, np.ndarray]]], path: Path) -> None:
    def labelled(label: str, radiance: np.ndarray) -> np.ndarray:
        image = tone_map(radiance)
        ImageDraw.Draw(image).text((4, 2), label, stroke_width=1, stroke_fill="black")
        return np.asarray(image)

    Image.fromarray(np.vstack([np.hstack([labelled(*cell) for cell in row]) for row in rows])).save(
        path, quality=88
    )


def paint(thing: Object, grey: float, metallic: float, roughness: float) -> None:
    material = bpy.data.materials.new(thing.name)
    material.use_nodes = True
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value = (grey, grey, grey, 1)
    inputs["Metallic"].default_value = metallic
    inputs["Roughness"].default_value = roughness
    thing.data.materials.append(material)


def build_scene() -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.mesh.primitive_plane_add(size=12)
    paint(bpy.context.object, 0.35, 0, 1)
    for x, surface in ((-1.15, (0.18, 0, 1)), (1.15, (0.95, 1, 0.02))):
        bpy.ops.mesh.primitive_uv_sphere_add(location=(x, 0, 1))
        bpy.ops.object.shade_smooth()
        paint(bpy.context.object, *surface)
    bpy.ops.object.camera_add(location=(0, -6.2, 7.2), rotation=(np.pi / 4, 0, 0))
    scene = bpy.context.scene
    scene.camera = bpy.context.object
    scene.world = bpy.data.worlds.new("World")
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 32
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.resolution_x = 180
    scene.render.resolution_y = 120
    scene.world.use_nodes = True
    tree = scene.world.node_tree
    tree.links.new(
        tree.nodes.new("ShaderNodeTexEnvironment").outputs[0], tree.nodes["Background"].inputs[0]
    )


def render(radiance: np.ndarray) -> np.ndarray:
    scene = bpy.context.scene
    with tempfile.TemporaryDirectory() as folder, muted(1):
        Path(folder, "world.exr").write_bytes(encode_exr(radiance, {}))
        scene.world.node_tree.nodes["Environment Texture"].image = bpy.data.images.load(
            f"{folder}/world.exr"
        )
        scene.render.filepath = f"{folder}/render.exr"
        bpy.ops.render.render(write_still=True)
        return decode_picture(Path(scene.render.filepath).read_bytes()).linear


def balls(path: Path) -> None:
    build_scene()
    cells = []
    errors = []
    for name, truth in HDRIS.items():
        image = to_srgb8(soft(truth))
        renders = [render(light) for light in (truth, from_srgb8(image), expand(image))]
        true, *others = (one[35:65, 48:78] @ LUMA for one in renders)  # the grey ball
        errors.append([abs(np.log2(other.mean() / true.mean())) for other in others])
        gain = np.float32(2.5 / irradiance(truth).max())
        cells.append(
            [
                (label, gain * one)
                for label, one in zip((name, "8-bit", "recovered"), renders, strict=True)
            ]
        )
    sheet([left + right for left, right in zip(cells[::2], cells[1::2], strict=True)], path)
    print(
        "the grey ball is off by {:.2f} stops in 8 bits, and {:.2f} recovered".format(
            *np.mean(errors, 0)
        )
    )


def poles(path: Path) -> None:
    """A photograph's middle rows, stretched to the poles, are pinched just as a model's are."""
    runner = Runner(ModelSpec(name="starter"))
    row = []
    for name in ("forest", "courtyard"):
        image = encode_png(resize(np.ascontiguousarray(HDRIS[name][130:380]), 1024), {})
        for repair in (False, True):
            radiance = runner.run(EnhanceRequest(image=image, repair=repair)).radiance
            row.append(("after" if repair else "before", View(0, 90, 70, 180, 180).take(radiance)))
    for repair in (False, True):
        radiance = runner.run(
            GenerateRequest(prompt="a bedroom at night", seed=1, repair=repair)
        ).radiance
        row.append(
            (
                f"starter, {'after' if repair else 'before'}",
                View(0, 90, 70, 180, 180).take(radiance),
            )
        )
    sheet([row], path)


if __name__ == "__main__":
    poles(Path(sys.argv[1], "poles.jpg"))
    balls(Path(sys.argv[1], "balls.jpg"))
    sys.stdout.flush()
    os._exit(0)  # the bpy module would hang at exit
