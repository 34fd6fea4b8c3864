"""Floor plans, and the exact distance map of the bare room."""

from dataclasses import dataclass

import numpy as np

from ...imaging import sphere


@dataclass(frozen=True)
class Wall:
    """Runs along its frame's x from `start`; the room lies towards its +y."""

    start: np.ndarray
    angle: float
    length: float
    # Left, right, sill and head, from the wall's start and foot.
    windows: list[tuple[float, float, float, float]]


@dataclass(frozen=True)
class Plan:
    walls: list[Wall]
    eye: float  # the viewer's height above the floor
    height: float


def random_plan(rng: np.random.Generator, scale: float, glazed: float) -> Plan:
    """A rectangle, an L or a cut corner, around the viewer.

    `glazed` is the share of walls with windows.
    """
    x, y = rng.uniform(3.4, 7.5, 2) * scale
    a, b = rng.uniform(0.4, 0.65, 2) * (x, y)
    shapes = ([(x, y)], [(x, b), (a, b), (a, y)], [(x, b), (a, y)])
    shape = rng.choice(3, p=(0.52, 0.38, 0.1))
    corners = np.array([(0, 0), (x, 0), *shapes[shape], (0, y)])
    reach = np.array([(x, y), (x, b), (a, y)][rng.integers(1, 3) if shape else 0])
    corners -= reach * rng.uniform(0.3, 0.7, 2)
    turn = rng.uniform(0, 2 * np.pi)
    corners = corners @ np.array([(np.cos(turn), np.sin(turn)), (-np.sin(turn), np.cos(turn))])

    height = rng.uniform(2.5, 3.2) * scale**0.7
    eye = rng.uniform(1.1, 1.7)
    sill = rng.choice([0.15, 0.85, 0.95])
    head = height - rng.uniform(0.3, 0.55)
    edges = np.roll(corners, -1, 0) - corners
    lengths = np.linalg.norm(edges, axis=1)
    walls = []
    for index, (start, edge, length) in enumerate(zip(corners, edges, lengths, strict=True)):
        count = 0
        if glazed and length > 2 and (index == 0 or rng.random() < glazed):
            count = rng.integers(1, max(2, int(length / 2.2) + 1))
        half = min(rng.uniform(0.6, 1.3), 0.36 * length / max(count, 1))
        centres = (np.arange(count) + 0.5) * length / max(count, 1)
        windows = [(centre - half, centre + half, sill, head) for centre in centres]
        walls.append(Wall(np.append(start, -eye), np.arctan2(edge[1], edge[0]), length, windows))
    return Plan(walls, eye, height)


def distance_map(
    plan: Plan, rows: int, *, ceiling: bool, holes: bool, missing: int | None = None
) -> np.ndarray:
    """Metres to the floor, walls and ceiling, and infinity where rays leave.

    Artists' rooms are often incomplete, so the ceiling or the wall numbered `missing` can be left
    out, and windows can be `holes` or solid wall.
    """
    rays = sphere.directions(rows)
    up = rays[..., 2]
    nearest = np.where(up < 0, -plan.eye, plan.height - plan.eye) / up
    leaves = (up > 0) & (not ceiling)
    for index, wall in enumerate(plan.walls):
        along = np.array([np.cos(wall.angle), np.sin(wall.angle), 0])
        inward = np.array([-along[1], along[0], 0])
        distance = (wall.start @ inward) / (rays @ inward)
        x = distance * (rays @ along) - wall.start @ along
        z = distance * up + plan.eye
        hit = (distance > 0) & (distance < nearest) & (x >= 0) & (x <= wall.length)
        through = np.full(hit.shape, index == missing)
        if holes:
            for left, right, sill, head in wall.windows:
                through |= (x > left) & (x < right) & (z > sill) & (z < head)
        nearest = np.where(hit, distance, nearest)
        leaves = np.where(hit, through, leaves)
    return np.where(leaves, np.inf, nearest)
