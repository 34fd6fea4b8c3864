"""Furnished rooms and walled courtyards."""

import colorsys

import numpy as np

from ...imaging.color import LUMA
from .furniture import PIECES, UNDER_WINDOWS, WHITE, WIDTHS, Decor
from .plan import Plan, Wall
from .sky import Sky
from .stage import Light, Stage
from .subject import WALLS, Subject

_WOODS = ((0.42, 0.24, 0.11), (0.22, 0.10, 0.04), (0.10, 0.05, 0.025), (0.52, 0.37, 0.21))
_STONES = ((0.5, 0.49, 0.46), (0.2, 0.2, 0.21), (0.48, 0.41, 0.31))
LAMPLIGHT = np.array([1.0, 0.72, 0.42])


def build_walls(stage: Stage, rng: np.random.Generator, subject: Subject, plan: Plan) -> None:
    assert subject.walls is not None
    stage.plan = plan
    paint = np.array(WALLS[subject.walls]) * rng.lognormal(0, 0.1)
    fading = rng.uniform(0, 0.12)
    if subject.walls != "black":
        paint += (0.8 - paint) * fading
    frame = WHITE if rng.random() < 0.6 else WHITE * 0.06
    for wall in plan.walls:
        stage.place(wall.start, wall.angle)
        edge = 0.0
        for left, right, sill, head in wall.windows:
            stage.box((edge, -0.1, 0), (left, 0, plan.height), paint)
            stage.box((left, -0.1, 0), (right, 0, sill), paint)
            stage.box((left, -0.1, head), (right, 0, plan.height), paint)
            for x in (left, (left + right) / 2, right):
                stage.box((x - 0.04, -0.06, sill), (x + 0.04, 0.02, head), frame)
            for z in (sill, head):
                stage.box((left - 0.04, -0.06, z - 0.04), (right + 0.04, 0.03, z + 0.04), frame)
            edge = right
        stage.box((edge, -0.1, 0), (wall.length, 0, plan.height), paint)
        stage.box((0.002, 0, 0), (wall.length - 0.002, 0.02, 0.1), WHITE * 0.9)


def _floor_and_ceiling(
    stage: Stage, rng: np.random.Generator, subject: Subject, plan: Plan
) -> None:
    finishes = (
        _STONES
        if rng.random() < (0.75 if subject.place in ("kitchen", "hall", "office") else 0.15)
        else _WOODS
    )
    floor = rng.choice(finishes) * rng.lognormal(0, 0.12)
    # The whole of every plan can be seen from its first corner, so a fan from there covers it.
    corners = np.array([wall.start for wall in plan.walls])
    hub = np.broadcast_to(corners[0], corners.shape)
    fan = np.stack([hub, corners, np.roll(corners, -1, 0), hub], 1)[1:-1]
    stage.place((0, 0, 0))
    stage.quads(fan, floor, gloss=rng.uniform(0, 0.08))
    stage.quads(
        fan + np.array([0, 0, plan.height]), WHITE * (0.4 if subject.walls == "black" else 1)
    )


def _free_spot(
    rng: np.random.Generator, wall: Wall, width: float, taken: list[tuple[float, float]]
) -> float | None:
    """A place along the wall for something `width` wide, which is then marked as taken."""
    if wall.length < width + 0.3:
        return None
    x = rng.uniform(width / 2 + 0.15, wall.length - width / 2 - 0.15)
    if any(x + width / 2 > left and x - width / 2 < right for left, right in taken):
        return None
    taken.append((x - width / 2, x + width / 2))
    return x


def _furnish(stage: Stage, rng: np.random.Generator, subject: Subject, plan: Plan) -> None:
    fabric, accent = (
        np.array(
            colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(0.08, 0.5))
        )
        for saturation in ((0, 0.55), (0.5, 0.9))
    )
    decor = Decor(rng.choice(_WOODS), fabric, accent)
    taken: list[list[tuple[float, float]]] = [[] for _ in plan.walls]
    for piece in PIECES[subject.place]:
        for index in rng.integers(len(plan.walls), size=14):
            wall = plan.walls[index]
            blocked = taken[index] + [
                window[:2] for window in wall.windows if piece not in UNDER_WINDOWS
            ]
            if (x := _free_spot(rng, wall, WIDTHS[piece], blocked)) is not None:
                taken[index].append(blocked[-1])
                stage.place(wall.start, wall.angle)
                stage.place(stage.to_world((x, 0, 0)), wall.angle)
                piece(stage, decor)
                break
    if subject.place in ("living room", "bedroom") and rng.random() < 0.5:
        stage.place((*rng.normal(0, 0.3, 2), -plan.eye), plan.walls[0].angle)
        stage.box((-1.1, -0.8, 0), (1.1, 0.8, 0.02), (fabric + WHITE * 0.5) / 2)


def wall_lamps(
    stage: Stage, rng: np.random.Generator, plan: Plan, color: np.ndarray, count: int
) -> None:
    """Lit standard lamps near the ends of walls."""
    for index in rng.permutation(len(plan.walls))[:count]:
        wall = plan.walls[index]
        stage.place(wall.start, wall.angle)
        x = min(0.55, wall.length / 2)
        stage.box((x - 0.02, 0.43, 0), (x + 0.02, 0.47, 1.35), WHITE * 0.05)
        stage.lathe((x, 0.45, 1.35), [(0.22, 0), (0.15, 0.34)], WHITE, glow=color * 5)
        stage.lights.append(Light("POINT", color * 22, stage.to_world((x, 0.45, 1.74))))


def build_room(
    stage: Stage, rng: np.random.Generator, subject: Subject, plan: Plan, sky: Sky
) -> None:
    daylight = 0.5 * sky.haze + 0.5 * (sky.haze @ LUMA) + sky.sun.power * 0.12
    lit = subject.time in ("dusk", "night") or rng.random() < (
        0.6 if subject.weather == "storm" else 0.12
    )
    lamp = LAMPLIGHT ** rng.uniform(0.4, 1.1)
    stage.ambient = daylight * 0.07 + lamp * (0.02 if lit else 0)
    build_walls(stage, rng, subject, plan)
    _floor_and_ceiling(stage, rng, subject, plan)
    _furnish(stage, rng, subject, plan)
    for wall in plan.walls:
        stage.place(wall.start, wall.angle)
        # A lamp in each window is far less noisy than the sky alone.
        for left, right, sill, head in wall.windows:
            area = (right - left) * (head - sill)
            centre = stage.to_world(((left + right) / 2, 0.06, (sill + head) / 2))
            size = min(right - left, head - sill)
            stage.lights.append(Light("AREA", daylight * area * 7, centre, stage.frame[1], size))
    turn = rng.uniform(0, 2 * np.pi)
    stage.place((0.9 * np.cos(turn), 0.9 * np.sin(turn), plan.height - plan.eye))
    stage.ball((0, 0, -0.2), 0.17, WHITE, glow=lamp * (8 if lit else 0))
    if lit:
        stage.lights.append(
            Light("POINT", lamp * plan.height**2 * 2.2, stage.to_world((0, 0, -0.6)))
        )
        wall_lamps(stage, rng, plan, lamp, rng.integers(1, 3))
