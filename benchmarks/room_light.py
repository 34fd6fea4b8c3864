"""Renders rooms under a sunny, an overcast and a night prompt, each beside a Sky Texture as one
would set it by hand.

    python -m benchmarks.room_light OUT_FOLDER [MORE.blend ...]

It prints a table, and leaves the pictures and a sheet of them in the folder. By-hand pictures that
are there are kept.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import bpy
import numpy as np
from PIL import Image, ImageDraw

from benchmarks.blender import render_linear, run_with_addon
from benchmarks.rooms import ROOMS
from examples.light_a_room import MODULE
from panfusion.imaging.color import LUMA
from panfusion.runtime.files import muted

PROMPTS = {
    "sunny": "a sunlit room",
    "overcast": "a room on an overcast day",
    "night": "a room at night",
}
WIDTH = 320
HEIGHT = 180
SAMPLES = 16


@dataclass(frozen=True)
class Score:
    stops: float  # of the median, from middle grey
    noise: float
    patch: float  # the share of the picture in the sun
    seconds: float = 0


def render(width: int, samples: int, seed: int = 0, picture: Path | None = None) -> np.ndarray:
    """The luminance, with the view's exposure.

    A `picture` is denoised, and saved through the view transform.
    """
    scene = bpy.context.scene
    scene.cycles.seed = seed
    luminance = (
        render_linear(width, width * HEIGHT // WIDTH, samples, denoise=picture is not None) @ LUMA
    )
    if picture is not None:
        scene.render.image_settings.file_format = "PNG"
        bpy.data.images["Render Result"].save_render(str(picture))
    return luminance * 2**scene.view_settings.exposure


def sun_patch(set_sun: Callable[[bool], None], median: float) -> float:
    """The share of the pixels to which the sun's direct light adds more than the picture's median."""
    cycles = bpy.context.scene.cycles
    before = cycles.diffuse_bounces
    cycles.diffuse_bounces = 0
    set_sun(False)
    without = render(64, SAMPLES)
    set_sun(True)
    patch = float(np.mean(render(64, SAMPLES) - without > median))
    cycles.diffuse_bounces = before
    return patch


def score(picture: Path, set_sun: Callable[[bool], None] | None, seconds: float = 0) -> Score:
    """The noise is the mean difference of two seeds, after x / (1 + x) at a median of middle grey."""
    median = float(np.median(render(WIDTH, SAMPLES, picture=picture)))
    first, second = (
        1 - 1 / (1 + render(96, SAMPLES, seed) * 0.18 / max(median, 1e-6)) for seed in (1, 2)
    )
    patch = sun_patch(set_sun, median) if set_sun else 0
    return Score(
        math.log2(max(median, 1e-6) / 0.18), float(np.abs(first - second).mean()), patch, seconds
    )


def by_hand(weather: str, picture: Path) -> Score:
    """A patient minute: glass casts no shadow, the sun is tried in eight places, and the strength
    is metered.
    """
    scene = bpy.context.scene
    describe = sys.modules[f"{MODULE}.room.materials"].describe
    for material in filter(lambda one: describe(one).is_glass, bpy.data.materials):
        tree = material.node_tree
        mix, path, clear = (
            tree.nodes.new(f"ShaderNode{one}")
            for one in ("MixShader", "LightPath", "BsdfTransparent")
        )
        surface = tree.get_output_node("CYCLES").inputs[0]
        sources = (path.outputs["Is Shadow Ray"], surface.links[0].from_socket, clear.outputs[0])
        for source, socket in zip(sources, mix.inputs, strict=True):
            tree.links.new(source, socket)
        tree.links.new(mix.outputs[0], surface)
    scene.world = bpy.data.worlds.new("Sky")
    scene.world.use_nodes = True
    tree = scene.world.node_tree
    sky = tree.nodes.new("ShaderNodeTexSky")
    strength = tree.nodes["Background"].inputs[1]
    tree.links.new(sky.outputs[0], tree.nodes["Background"].inputs[0])
    sky.sun_disc = weather == "sunny"
    sky.sun_elevation = math.radians(-4 if weather == "night" else 30)
    strength.default_value = 0.3

    def sunlit(rotation: float) -> float:
        sky.sun_rotation = rotation
        return float(np.mean(render(24, 64) > 0.6))

    if weather == "sunny":
        bounces = scene.cycles.diffuse_bounces
        scene.cycles.diffuse_bounces = 0
        sky.sun_rotation = max(np.radians(np.arange(20, 380, 45)), key=sunlit)
        scene.cycles.diffuse_bounces = bounces
    knob = strength
    name = "default_value"
    room = sys.modules[f"{MODULE}.room.site"].locate
    site = sys.modules[f"{MODULE}.order"].read_site(bpy.context, partial(getattr, scene.panfusion))
    # A warm bulb under the middle of the ceiling.
    if weather == "night" or np.median(render(32, 256)) < 1e-6:
        try:
            eye = room(site).eye
        except sys.modules[f"{MODULE}.room"].Outside as outside:
            eye = outside.room.eye
        knob = bpy.data.lights.new("Bulb", "POINT")
        name = "energy"
        knob.color = (1, 0.8, 0.6)
        knob.shadow_soft_size = 0.1 / site.metres
        knob.energy = 50 / site.metres**2
        bulb = bpy.data.objects.new("Bulb", knob)
        scene.collection.objects.link(bulb)
        bulb.location = eye + np.array([0, 0, 0.5 / site.metres])
    for _ in range(3):
        gain = (0.14 if weather == "night" else 0.22) / max(np.median(render(32, 64)), 1e-5)
        setattr(knob, name, getattr(knob, name) * gain)
    return score(picture, partial(setattr, sky, "sun_disc") if weather == "sunny" else None)


def ours(weather: str, picture: Path, seed: int) -> Score:
    start = time.perf_counter()
    with muted(1):
        bpy.ops.panfusion.generate(prompt=PROMPTS[weather], seed=seed)
    seconds = time.perf_counter() - start
    lamp = bpy.context.scene.panfusion.sun_lamp

    def set_sun(enable: bool) -> None:
        lamp.visible_diffuse = lamp.visible_glossy = enable

    return score(picture, set_sun if lamp else None, seconds)


def _built(build: Callable[[], None]) -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    build()


def sheet(folder: Path, names: list[str]) -> None:
    image = Image.new("RGB", (6 * WIDTH, len(names) * HEIGHT))
    columns = [f"{weather}, {way}" for weather in PROMPTS for way in ("by hand", "ours")]
    for row, name in enumerate(names):
        for column, title in enumerate(columns):
            corner = (column * WIDTH, row * HEIGHT)
            image.paste(Image.open(folder / f"{name}, {title}.png"), corner)
            ImageDraw.Draw(image).text(
                corner, f" {name}, {title}", stroke_width=1, stroke_fill="black"
            )
    image.save(folder / "sheet.jpg", quality=85)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--only", nargs="+", help="the names of some rooms")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    rooms: dict[str, Callable[[], object]] = {
        name: partial(_built, build) for name, build in ROOMS.items()
    }
    rooms |= {
        path.stem: partial(bpy.ops.wm.open_mainfile, filepath=str(path), use_scripts=False)
        for path in args.files
    }
    names = args.only or list(rooms)
    bpy.ops.panfusion.generate(prompt="a room", room="NONE")  # so that the backend is warm
    print("| room | prompt | stops | sun patch | by hand | noise | by hand | seconds |")
    for name in names:
        for weather in PROMPTS:
            stem = args.out.resolve() / f"{name}, {weather}"
            kept = Path(f"{stem}, by hand.json")
            if not kept.exists():
                with muted(1):
                    rooms[name]()
                kept.write_text(json.dumps(asdict(by_hand(weather, kept.with_suffix(".png")))))
            with muted(1):
                rooms[name]()
            got = ours(weather, Path(f"{stem}, ours.png"), args.seed)
            theirs = Score(**json.loads(kept.read_text()))
            cells = (
                f"{got.stops:+.2f} | {got.patch:.0%} | {theirs.patch:.0%} | {got.noise:.4f} | "
                f"{theirs.noise:.4f}"
            )
            print(f"| {name} | {weather} | {cells} | {got.seconds:.1f} |", flush=True)
    sheet(args.out, names)


if __name__ == "__main__":
    run_with_addon(main)
