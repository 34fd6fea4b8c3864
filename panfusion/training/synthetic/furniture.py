"""Furniture.

Each piece stands against a wall, centred on the frame's origin, with the room towards +y.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .stage import Stage

WHITE = np.array([0.8, 0.8, 0.78])
DARK = np.array([0.02, 0.02, 0.025])


@dataclass(frozen=True)
class Decor:
    wood: np.ndarray
    fabric: np.ndarray
    accent: np.ndarray


def sofa(stage: Stage, decor: Decor) -> None:
    stage.box((-1, 0, 0.08), (1, 0.9, 0.44), decor.fabric)
    stage.box((-1, 0, 0.44), (1, 0.25, 0.88), decor.fabric)
    for side in (-1, 1):
        stage.box((side * 0.85, 0, 0.08), (side * 1.08, 0.92, 0.64), decor.fabric * 0.85)
        stage.box((side * 0.35, 0.25, 0.44), (side * 0.78, 0.38, 0.8), decor.accent)
    picture(stage, decor)


def bed(stage: Stage, decor: Decor) -> None:
    stage.box((-0.9, 0, 0), (0.9, 0.1, 1.15), decor.wood)
    stage.box((-0.8, 0.1, 0.1), (0.8, 1.9, 0.52), WHITE)
    stage.box((-0.83, 0.8, 0.15), (0.83, 1.93, 0.56), decor.fabric)
    for side in (-1, 1):
        stage.box((side * 0.08, 0.12, 0.52), (side * 0.72, 0.5, 0.7), WHITE)
        stage.box((side * 0.95, 0, 0), (side * 1.3, 0.4, 0.5), decor.wood)


def counter(stage: Stage, decor: Decor) -> None:
    stage.box((-1.2, 0, 0.88), (1.2, 0.64, 0.94), DARK * 2, gloss=0.15)
    for left in (-1.2, -0.6, 0, 0.6):
        stage.box((left + 0.02, 0, 0.08), (left + 0.58, 0.6, 0.88), WHITE)
        stage.box((left + 0.02, 0, 1.5), (left + 0.58, 0.35, 2.2), WHITE)


def table(stage: Stage, decor: Decor) -> None:
    stage.box((-0.8, 0.05, 0.7), (0.8, 0.8, 0.77), decor.wood)
    for side in (-1, 1):
        stage.box((side * 0.7, 0.1, 0), (side * 0.78, 0.75, 0.7), decor.wood * 0.6)


def desk(stage: Stage, decor: Decor) -> None:
    table(stage, decor)
    stage.box((-0.38, 0.2, 0.88), (0.38, 0.24, 1.32), DARK)
    stage.box((-0.24, 0.75, 0.4), (0.24, 1.2, 0.5), DARK * 2)
    stage.box((-0.24, 1.15, 0.5), (0.24, 1.22, 1.0), DARK * 2)


def shelves(stage: Stage, decor: Decor) -> None:
    stage.box((-0.6, 0, 0), (0.6, 0.22, 2), decor.wood * 0.5)
    for level, color in enumerate(
        (decor.fabric, WHITE * 0.6, decor.accent, decor.fabric, WHITE * 0.6)
    ):
        stage.box((-0.6, 0, level * 0.4 + 0.34), (0.6, 0.36, level * 0.4 + 0.4), decor.wood)
        stage.box(
            (-0.5, 0.2, level * 0.4), (0.1 + 0.4 * (level % 2), 0.3, level * 0.4 + 0.26), color
        )


def television(stage: Stage, decor: Decor) -> None:
    stage.box((-0.85, 0, 0.05), (0.85, 0.42, 0.5), decor.wood)
    stage.box((-0.6, 0.05, 0.75), (0.6, 0.1, 1.45), DARK, gloss=0.05)


def wardrobe(stage: Stage, decor: Decor) -> None:
    for side in (-1, 1):
        stage.box((side * 0.02, 0, 0.03), (side * 0.62, 0.55, 2.05), decor.wood)


def picture(stage: Stage, decor: Decor) -> None:
    stage.box((-0.5, 0, 1.25), (0.5, 0.03, 1.95), DARK * 2)
    stage.box((-0.44, 0, 1.31), (0.44, 0.04, 1.89), WHITE)
    stage.box((-0.32, 0, 1.41), (0.32, 0.05, 1.79), decor.accent)


def door(stage: Stage, decor: Decor) -> None:
    stage.box((-0.53, 0, 0), (0.53, 0.04, 2.13), WHITE)
    stage.box((-0.44, 0, 0), (0.44, 0.05, 2.04), decor.wood)


def plant(stage: Stage, decor: Decor) -> None:
    stage.lathe((0, 0.35, 0), [(0.14, 0), (0.2, 0.4), (0, 0.4)], WHITE * 0.7)
    for centre, radius in (((0, 0.35, 0.72), 0.32), ((0.08, 0.35, 1.12), 0.25)):
        stage.ball(centre, radius, (0.04, 0.17, 0.03))


Piece = Callable[[Stage, Decor], None]
WIDTHS: dict[Piece, float] = {
    sofa: 2.2, bed: 2.6, counter: 2.4, table: 1.7, desk: 1.7, shelves: 1.3,
    television: 1.8, wardrobe: 1.3, picture: 1.1, door: 1.1, plant: 0.7,
}  # fmt: skip
UNDER_WINDOWS = (table, plant)
PIECES: dict[str, tuple[Piece, ...]] = {  # the most telling first
    "living room": (sofa, television, door, plant, shelves, sofa),
    "bedroom": (bed, wardrobe, door, picture, plant),
    "kitchen": (counter, counter, door, table, counter),
    "office": (desk, shelves, desk, door, shelves, plant),
    "hall": (door, picture, picture, picture, plant, picture),
}
