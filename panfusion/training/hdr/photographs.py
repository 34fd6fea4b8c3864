"""Scenes from a few real HDRIs, varied without breaking the link between light and surfaces.

`labels.csv` says where and when each of the Poly Haven HDRIs was taken, and what lights it. It is
model-labelled, from the pictures and their names. An HDRI that it does not list teaches only light.
"""

import csv
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import cast

import numpy as np

from ...hdr.features import ROWS
from ...hdr.hints import NO_HINTS, Hints, Time, Weather
from ...hdr.measure import GREY, exposed
from ...imaging import sphere
from ...imaging.color import LUMA
from ...imaging.resize import resize
from ...imaging.warp import look
from .scene import AREAS, RAYS, UP, Label, Rng, Scene, around_sun

# Radiances at the usual exposure.
DIM = 0.5  # below this, nothing in a room is a light
BRIGHT = 2.5  # above this, what is not on the floor is a light
SUNLIKE = 60.0

_LIGHTS = {
    "sky": Label.SKY,
    "windows": Label.WINDOW,
    "lamps": Label.LAMP,
    "both": Label.WINDOW | Label.LAMP,
}


@dataclass(frozen=True)
class Description:
    hints: Hints = NO_HINTS
    lights: Label = Label.ANYTHING


@cache
def descriptions() -> dict[str, Description]:
    with Path(__file__).with_name("labels.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {
        row["name"]: Description(
            Hints(
                indoors=row["setting"] == "indoors",
                time=cast(Time | None, row["time"] or None),
                weather=cast(Weather | None, row["weather"] or None),
            ),
            _LIGHTS[row["light"]],
        )
        for row in rows
    }


def _labels(grey: np.ndarray, description: Description) -> np.ndarray:
    """As much as the true brightness and the height of a pixel say."""
    if description.hints.indoors is None:
        return np.full(grey.shape, Label.ANYTHING, np.uint8)
    height = UP[..., 0]
    labels = np.full(grey.shape, Label.SURFACE | description.lights, np.uint8)
    if description.hints.indoors:
        labels[grey < DIM] = Label.SURFACE
    else:
        labels[height > -0.03] |= np.uint8(Label.SKY)
    bright = 4 * BRIGHT if description.lights == Label.LAMP else BRIGHT
    labels[(grey > bright) & (height > -0.1)] = description.lights
    labels[height < (-0.6 if description.hints.indoors else -0.15)] = Label.SURFACE
    return labels


def real_scene(name: str, radiance: np.ndarray) -> Scene:
    description = descriptions().get(name, Description())
    radiance = exposed(resize(radiance, 2 * ROWS))
    grey = radiance @ LUMA
    labels = _labels(grey, description)
    upper = grey[: ROWS // 2]
    if Label.SKY in description.lights and upper.max() > SUNLIKE:
        labels |= around_sun(RAYS[np.unravel_index(upper.argmax(), upper.shape)])
    return Scene(radiance, labels, description.hints)


def _distorted(scene: Scene, rng: Rng) -> Scene:
    """Turned, tilted, seen from a little to one side, and in other colours and another contrast."""
    shift = rng.normal(0, 0.2, 3).clip(-0.45, 0.45) * (1, 1, 1 if scene.hints.indoors else 0.1)
    turn = sphere.axes(rng.uniform(0, 360), rng.normal(0, 6 if scene.hints.indoors else 2))
    mirror = np.array([1, rng.choice([-1, 1]), -1])
    rays = (RAYS + shift.astype(np.float32)) @ (mirror[:, None] * turn).astype(np.float32)
    mixing = np.eye(3) + (np.eye(3) - LUMA[:, None]) @ rng.normal(0, 0.2, (3, 3)) * rng.random()
    mixing *= rng.lognormal(0, 0.12, 3)
    radiance = (look(scene.radiance, rays) @ mixing.astype(np.float32)).clip(0)
    contrast = np.float32(rng.lognormal(0.02, 0.14) - 1)
    radiance *= ((radiance @ LUMA)[..., None].clip(1e-3, 8) / GREY) ** contrast
    return Scene(radiance, scene.labels[sphere.pixels(rays, ROWS)], scene.hints)


def _relit(scene: Scene, rng: Rng) -> Scene:
    """With a stronger or a weaker sun, and the ground to match. Other lights vary a little."""
    grey = (scene.radiance @ LUMA)[..., None] + 1e-6
    is_sun = ((scene.labels & Label.SUN) > 0)[..., None] & (grey > SUNLIKE)
    gain = np.float32(rng.lognormal(0, 0.6))
    upward = grey * UP.clip(0) * AREAS
    on_ground = 1 + (gain - 1) * (upward * is_sun).sum() / upward.sum()
    gains = 1 + (on_ground - 1) * (0.5 - 6 * UP).clip(0, 1)
    gains *= (grey / BRIGHT).clip(1, 30) ** np.float32(rng.normal(0, 0.1))
    return replace(scene, radiance=scene.radiance * np.where(is_sun, gain, gains))


def _with_ground(scene: Scene, donor: Scene) -> Scene:
    """Another place's ground, as bright as this place's light would make it."""
    upward = (UP.clip(0) * AREAS)[..., 0]
    gain = np.tensordot(upward, scene.radiance, 2) / np.tensordot(upward, donor.radiance, 2)
    share = (-6 * UP - 0.5).clip(0, 1)
    return replace(scene, radiance=scene.radiance * (1 - share) + donor.radiance * share * gain)


def _joined(scene: Scene, other: Scene, rng: Rng) -> Scene:
    """A part of each of two rooms."""
    share = (5 * RAYS[..., :1] + np.float32(rng.uniform(-2, 3))).clip(0, 1)
    gain = np.float32(rng.lognormal(0, 0.5))
    return Scene(
        scene.radiance * share + other.radiance * (1 - share) * gain,
        np.where(share[..., 0] > 0.5, scene.labels, other.labels),
        scene.hints if scene.hints == other.hints else Hints(indoors=True),
    )


def vary(scenes: list[Scene], rng: Rng) -> Scene:
    """A new place, made from one or two known ones."""
    scene = _relit(_distorted(scenes[rng.integers(len(scenes))], rng), rng)
    alike = [one for one in scenes if one.hints.indoors == scene.hints.indoors]
    other = alike[rng.integers(len(alike))]
    choice = rng.random()
    if choice < 0.25:
        return _with_ground(scene, _distorted(other, rng))
    if choice < 0.55 and scene.hints.indoors:
        return _joined(scene, _distorted(other, rng), rng)
    return scene
