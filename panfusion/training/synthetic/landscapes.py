"""Ground, water, trees and buildings."""

import numpy as np

from .rooms import LAMPLIGHT
from .sky import waves
from .stage import Light, Stage
from .subject import Subject

EYE = 1.6
# Two ground colours, the height of the far hills in metres, and the number of trees.
_TERRAINS = {
    "meadow": ((0.07, 0.19, 0.025), (0.20, 0.26, 0.05), 40, 10),
    "forest": ((0.07, 0.15, 0.03), (0.17, 0.12, 0.05), 20, 75),
    "desert": ((0.56, 0.31, 0.12), (0.64, 0.42, 0.20), 70, 0),
    "beach": ((0.62, 0.50, 0.32), (0.68, 0.58, 0.41), 20, 0),
    "mountains": ((0.10, 0.16, 0.04), (0.19, 0.17, 0.12), 300, 6),
    "snow": ((0.70, 0.70, 0.70), (0.60, 0.62, 0.65), 100, 16),
    "city": ((0.09, 0.09, 0.095), (0.12, 0.12, 0.12), 0, 0),
    "courtyard": ((0.30, 0.27, 0.23), (0.35, 0.31, 0.26), 0, 0),
}


def build_terrain(stage: Stage, rng: np.random.Generator, place: str, eye: float) -> None:
    first, second, relief, _ = _TERRAINS[place]
    radius = np.append(0, np.geomspace(0.7, 700, 44))[:, None]
    turn = np.linspace(0, 2 * np.pi, 97)
    ground = np.stack([radius * np.cos(turn), radius * np.sin(turn)], -1)
    ridges = np.clip(1.2 - 0.6 * np.abs(waves(rng, ground, 600)), 0, None)
    height = relief * rng.uniform(0.7, 1.3) * ridges * np.clip((radius - 45) / 330, 0, 1)
    stage.place((0, 0, -eye), rng.uniform(0, 2 * np.pi))
    if place == "beach":
        shore = rng.uniform(1.5, 4)
        height = np.where(ground[..., 0] > 0, 0, height)
        stage.box((shore, -3000, -1), (3000, 3000, 0.02), (0.02, 0.22, 0.30), gloss=0.25)
        stage.box((shore - 0.3, -80, -1), (shore + 0.1, 80, 0.03), (0.8, 0.82, 0.82))
    patches = np.clip(0.5 + 0.3 * waves(rng, ground / (1 + radius[..., None] / 25), 9), 0, 1)[
        ..., None
    ]
    color = (first + np.subtract(second, first) * patches) * rng.lognormal(0, 0.06)
    if place == "mountains":
        color = np.where(height[..., None] > 60, (0.17, 0.16, 0.16), color)
        color = np.where(height[..., None] > 230, (0.8, 0.82, 0.86), color)
    stage.grid(np.dstack([ground, height]), color[:-1, :-1].reshape(-1, 3))


def _trees(stage: Stage, rng: np.random.Generator, place: str) -> None:
    conifers = place in ("snow", "mountains") or (place == "forest" and rng.random() < 0.4)
    leaves = np.array((0.025, 0.08, 0.03) if conifers else (0.07, 0.19, 0.03))
    count = _TERRAINS[place][3]
    nearest = 4 if place == "forest" else 13
    for _ in range(round(count * rng.uniform(0.4, 1.2))):
        distance = nearest + 36 * rng.random() ** 0.9
        turn = rng.uniform(0, 2 * np.pi)
        tall = rng.uniform(6, 11)
        tall *= 1.15 if place == "forest" else 0.8
        stage.place((distance * np.cos(turn), distance * np.sin(turn), -EYE))
        stage.lathe((0, 0, 0), [(0.03 * tall, 0), (0.015 * tall, 0.6 * tall)], (0.09, 0.055, 0.03))
        color = leaves * rng.lognormal(0, 0.25)
        if conifers:
            outline = np.array([(0, 0.2), (0.22, 0.18), (0.09, 0.55), (0.15, 0.53), (0, 1)])
            stage.lathe((0, 0, 0), outline * tall, color)
        else:
            for offset in rng.normal(0, 0.1, (3, 3)):
                stage.ball((offset + np.array([0, 0, 0.68])) * tall, 0.22 * tall, color)


def _street(stage: Stage, rng: np.random.Generator, dark: bool) -> None:
    heading = rng.uniform(0, np.pi)
    half = rng.uniform(7, 13)
    facades = ((0.42, 0.38, 0.32), (0.3, 0.13, 0.08), (0.25, 0.27, 0.3), (0.55, 0.53, 0.5))
    for side in (0, np.pi):
        stage.place((0, 0, -EYE), heading + side)
        stage.box((-90, half - 3, 0), (90, half, 0.12), (0.3, 0.29, 0.28))
        left = -70.0
        while left < 70:
            wide = rng.uniform(8, 15)
            tall = rng.uniform(7, 24)
            stage.box((left, half, 0), (left + wide, half + 12, tall), rng.choice(facades))
            x, z = (
                a.ravel()
                for a in np.meshgrid(np.arange(1.2, wide - 2, 3), np.arange(1.2, tall - 2, 3.2))
            )
            pane = np.array([(0, 0, 0), (1.7, 0, 0), (1.7, 0, 1.8), (0, 0, 1.8)])
            panes = np.stack([left + x, np.full_like(x, half - 0.05), z], -1)[:, None] + pane
            glow = (rng.random((len(x), 1)) < 0.5) * LAMPLIGHT * (0.9 if dark else 0)
            stage.quads(panes, (0.03, 0.070, 0.06), glow, gloss=0.15)
            left += wide + rng.choice([0, 0, 6])
        if not dark:
            continue
        for x0 in rng.uniform(-12, 0) + np.array([0, 16]):
            stage.ball((x0, half - 3, 5), 0.35, (0.8, 0.8, 0.8), LAMPLIGHT * 10)
            stage.lights.append(
                Light("POINT", LAMPLIGHT * 260, stage.to_world((x0, half - 3, 4.4)))
            )


def build_landscape(stage: Stage, rng: np.random.Generator, subject: Subject) -> None:
    build_terrain(stage, rng, subject.place, EYE)
    _trees(stage, rng, subject.place)
    if subject.place == "city":
        _street(stage, rng, subject.time in ("dusk", "night"))
