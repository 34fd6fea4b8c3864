"""Turns scene numbers into pictures, distance maps and captions on disk.

A number always gives the same scene.
"""

import json
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from ...imaging import sphere
from ...imaging.color import LUMA, to_srgb8
from ...runtime.files import atomic, muted
from .captions import caption
from .landscapes import build_landscape, build_terrain
from .plan import distance_map, random_plan
from .rooms import LAMPLIGHT, build_room, build_walls, wall_lamps
from .sky import Sky, paint_sky
from .stage import Stage
from .subject import Subject, random_subject

HEIGHT = 128
# Geometric mean luminance.
_INDOOR_KEYS = {"day": 0.27, "sunset": 0.15, "dusk": 0.085, "night": 0.06}


def subject_of(number: int) -> Subject:
    return random_subject(np.random.default_rng([number, 0]))


def compose(number: int) -> tuple[Stage, Sky, np.ndarray | None]:
    """A scene, its sky and, if it has walls, its distance map."""
    subject = subject_of(number)
    rng = np.random.default_rng([number, 1])
    stage = Stage()
    sky = paint_sky(rng, subject, HEIGHT)
    if subject.indoors:
        plan = random_plan(rng, 1.9 if subject.place == "hall" else 1, glazed=0.3)
        build_terrain(stage, rng, str(rng.choice(["meadow", "courtyard"])), plan.eye + 0.3)
        build_room(stage, rng, subject, plan, sky)
        missing = int(rng.integers(len(plan.walls))) if rng.random() < 0.1 else None
        layout = distance_map(
            plan, HEIGHT, ceiling=rng.random() > 0.12, holes=rng.random() < 0.55, missing=missing
        )
        # Seen from a room, daylight is overexposed.
        gain = 2.5 if subject.time in ("day", "sunset") else 1
        sun = replace(sky.sun, power=sky.sun.power * gain)
        return stage, Sky(sky.pixels * gain, sun, sky.haze * gain, 2500), layout
    stage.ambient = (
        (sky.haze @ LUMA) * np.array([1.2, 1, 0.7]) * (0.55 if subject.place == "forest" else 0.2)
    )
    if subject.place == "courtyard":
        plan = random_plan(rng, rng.uniform(1, 2), glazed=rng.choice([0, 0.3]))
        build_terrain(stage, rng, subject.place, plan.eye)
        build_walls(stage, rng, subject, plan)
        if subject.time in ("dusk", "night"):
            wall_lamps(stage, rng, plan, LAMPLIGHT, 2)
        return stage, sky, distance_map(plan, HEIGHT, ceiling=False, holes=True)
    build_landscape(stage, rng, subject)
    return stage, sky, None


def exposure(radiance: np.ndarray, subject: Subject) -> float:
    """The gain that a photographer would give a room: most of the way to a key that suits the hour."""
    if not subject.indoors:
        return 1
    weights = sphere.solid_angles(len(radiance)) / (4 * np.pi)
    mean = np.exp((np.log(np.maximum(radiance @ LUMA, 1e-4)) * weights).sum())
    key = _INDOOR_KEYS[subject.time] * (0.45 if subject.walls == "black" else 1)
    return float(key / mean) ** 0.75


def picture_path(folder: Path, number: int) -> Path:
    return folder / f"{number:05}.png"


def layout_path(folder: Path, number: int) -> Path:
    return folder / f"{number:05}.layout.png"


def render_scenes(folder: Path, numbers: list[int]) -> None:
    """Render scenes in this process. The picture appears last, so it marks a scene as done."""
    from .cycles import Renderer

    renderer = Renderer(HEIGHT)
    for number in numbers:
        stage, sky, layout = compose(number)
        if layout is not None:
            millimetres = np.where(np.isfinite(layout), np.rint(layout * 1000), 0).astype(np.uint16)
            Image.fromarray(millimetres).save(layout_path(folder, number))
        with muted(1):  # Cycles reports every sample
            radiance = renderer.render(stage, sky)
        with atomic(picture_path(folder, number)) as path:
            Image.fromarray(to_srgb8(radiance * exposure(radiance, subject_of(number)))).save(
                path, "PNG"
            )


def build_dataset(folder: Path, numbers: Sequence[int]) -> None:
    """Render those of these scenes that `folder` still lacks, on every core, and list them in
    `metadata.jsonl`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    missing = [number for number in numbers if not picture_path(folder, number).exists()]
    batches = [missing[start : start + 25] for start in range(0, len(missing), 25)]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        list(
            tqdm(
                pool.map(partial(render_scenes, folder), batches),
                "scenes",
                len(batches),
                unit="batch",
            )
        )
    with atomic(folder / "metadata.jsonl") as path, path.open("w", encoding="utf-8") as file:
        for number in numbers:
            rng = Random(number)
            layout = layout_path(folder, number)
            row = {
                "file_name": picture_path(folder, number).name,
                "layout_file_name": layout.name if layout.exists() else None,
                "text": [caption(rng, subject_of(number))[0] for _ in range(16)],
            }
            print(json.dumps(row), file=file)
