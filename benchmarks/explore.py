"""Explores rendered rooms with the starter, and compares the result with Cycles' renders from the
same positions.

    python -m benchmarks.explore [--work runs/explore] [--rooms 10] [--move docs/images/explore.webp]

As in Stepper, the figures are over the 54 cube faces of the nine positions. A room's PSNR is that
of the mean squared error of all its faces, since the first six would otherwise score infinity. The
mesh is read by Blender's glTF importer and rendered by Cycles, against the sky. The bare layout has
a depth model's help only if that is installed.
"""

import argparse
import io
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import bpy
import numpy as np
import torch
from numpy.typing import ArrayLike
from panfusion_backend.tasks.exploration import Exploration
from panfusion_backend.tasks.requests import ExploreRequest
from panfusion_backend.tasks.runner import Runner
from PIL import Image, ImageDraw
from torchmetrics.functional.image import (
    peak_signal_noise_ratio,
    structural_similarity_index_measure,
)

from benchmarks.truth import EYES, HEIGHT, rooms
from panfusion.formats.export import cube_faces, encode_exr
from panfusion.formats.pictures import decode_picture
from panfusion.imaging.color import to_srgb, to_srgb8
from panfusion.imaging.warp import View
from panfusion.models.store import ModelSpec
from panfusion.runtime.files import muted
from panfusion.training.synthetic.cycles import Renderer

FIRST = 10_000  # far beyond the scenes that anything was trained or tuned on


def faces(panoramas: Iterable[np.ndarray]) -> torch.Tensor:
    found = [face for panorama in panoramas for _, face in cube_faces(panorama.clip(0, 1))]
    return torch.from_numpy(to_srgb(np.stack(found))).permute(0, 3, 1, 2)


def score(panoramas: Iterable[np.ndarray], truth: torch.Tensor) -> tuple[float, float]:
    got = faces(panoramas)
    similarity = structural_similarity_index_measure(got, truth, data_range=1)
    assert isinstance(similarity, torch.Tensor)
    return float(peak_signal_noise_ratio(got, truth, 1)), float(similarity)


def explore(runner: Runner, room: dict[str, np.ndarray], layout: str) -> dict[str, bytes]:
    stream = io.BytesIO()
    np.save(stream, room[layout])
    given = {
        "image": encode_exr(room["panoramas"][0], {}),
        "layout": stream.getvalue(),
        "prompt": str(room["prompt"]),
    }
    result = runner.run(ExploreRequest(seed=1, furniture=layout == "bare", download=False, **given))
    assert isinstance(result, Exploration)
    return dict(result.files())


def render_mesh(files: dict[str, bytes], eyes: Iterable[ArrayLike]) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder, muted(1):
        for name in ("scene.glb", "sky.exr"):
            Path(folder, name).write_bytes(files[name])
        renderer = Renderer(HEIGHT)
        cycles = renderer.scene.cycles
        cycles.samples = 2
        cycles.use_denoising = False
        cycles.max_bounces = 0
        cycles.filter_width = 0.5
        renderer.scene.render.threads_mode = "AUTO"
        renderer.sky.image = bpy.data.images.load(str(Path(folder, "sky.exr")))
        bpy.ops.import_scene.gltf(filepath=str(Path(folder, "scene.glb")))
        for material in bpy.data.materials:
            material.cycles.emission_sampling = "NONE"
        return [renderer.shoot(eye) for eye in eyes]


def measure(runner: Runner, chosen: Iterable[dict[str, np.ndarray]]) -> None:
    scores = defaultdict(list)
    seconds = []
    for room in chosen:
        truth = faces(room["panoramas"])
        scores["the unmoved panorama"].append(score([room["panoramas"][0]] * len(EYES), truth))
        for layout, title in (("true", "true distances"), ("bare", "the bare layout")):
            start = time.perf_counter()
            files = explore(runner, room, layout)
            seconds.append(time.perf_counter() - start)
            steps = [
                decode_picture(files[f"step_{index:02}.exr"]).linear for index in range(len(EYES))
            ]
            scores[f"{title}, the steps"].append(score(steps, truth))
            scores[f"{title}, the mesh"].append(score(render_mesh(files, EYES), truth))
        print(room["number"], *(f"{found[-1][0]:.1f}" for found in scores.values()), flush=True)
    print("| | PSNR | its worst room | SSIM |\n| --- | --- | --- | --- |")
    for name, found in scores.items():
        psnr, ssim = np.array(found).T
        print(f"| {name} | {psnr.mean():.1f} | {psnr.min():.1f} | {ssim.mean():.3f} |")
    print(f"{np.median(seconds):.0f} s an exploration, and {max(seconds):.0f} s at most")


def film(runner: Runner, room: dict[str, np.ndarray], path: Path) -> None:
    """The camera circles, and keeps looking at what the bare layout lacks most."""
    turns = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    eyes = 0.45 * np.stack([np.cos(turns), np.sin(turns), 0 * turns], -1)
    lacking = (room["true"] < 0.9 * room["bare"])[HEIGHT // 2 :].sum(0).reshape(8, -1).sum(1)
    view = View(45 * float(lacking.argmax()) - 180, -8, 115, 400, 250)
    frames = []
    for moved in render_mesh(explore(runner, room, "true"), eyes):
        frame = Image.fromarray(
            to_srgb8(np.hstack([view.take(room["panoramas"][0]), view.take(moved)]))
        )
        for left, label in ((6, "the HDRI"), (view.width + 6, "explorable")):
            ImageDraw.Draw(frame).text(
                (left, 4), label, "white", font_size=14, stroke_width=2, stroke_fill="black"
            )
        frames.append(frame)
    frames[0].save(path, save_all=True, append_images=frames[1:], duration=90, loop=0, quality=70)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/explore"))
    parser.add_argument("--rooms", type=int, default=10)
    parser.add_argument(
        "--move", type=Path, help="film a camera move in the first room, and measure nothing"
    )
    args = parser.parse_args()
    runner = Runner(ModelSpec(name="starter"))
    found = rooms(args.work, FIRST)
    if args.move:
        film(runner, next(found), args.move)
    else:
        measure(runner, islice(found, args.rooms))


if __name__ == "__main__":
    main()
    sys.stdout.flush()
    os._exit(0)  # the bpy module would hang at exit
