"""Tells the walls, floor and ceiling around a viewpoint from the props.

A coarse probe finds the levels of the floor and of the top of the room. A loose part then belongs
to the room if it spans the two, lies along one of them, or is a piece of a wall whose pieces
together span them. Under a roof, which may slope or step, so does whatever else closes the room
off.
"""

from dataclasses import dataclass

import numpy as np

from .geometry import PROP_SIZE, Mesh
from .rays import directions, every_hit

ROWS = 64  # of the probe
COLUMNS = 128  # of the probe
STEEP = 24  # the rows at the top and at the bottom whose rays seldom leave through a window
# The share of the horizon that walls must fill; the two walls of a corner fill about half.
ENCLOSED = 0.35
GAP = 0.8  # metres: with more than this behind it, a part does not stand against a wall
TOUCH = 0.4  # metres: parts this near each other are one building


@dataclass(frozen=True)
class Shell:
    """The walls, floor and ceiling. What lies beyond its limits is seen through an opening."""

    faces: np.ndarray  # for each triangle, whether it is a part
    reach: float = np.inf  # horizontally, from the eye
    low: np.ndarray | float = -np.inf  # the corners of the building's footprint
    high: np.ndarray | float = np.inf

    def spans(self, points: np.ndarray) -> np.ndarray:
        flat = points[..., :2]
        return (np.hypot(flat[..., 0], flat[..., 1]) <= self.reach) & (
            (flat >= self.low) & (flat <= self.high)
        ).all(-1)


@dataclass(frozen=True)
class _Hits:
    """Where each probe ray enters each part."""

    points: np.ndarray  # from the eye
    normals: np.ndarray
    parts: np.ndarray
    faces: np.ndarray
    rays: np.ndarray  # in rising order; a ray's hits are nearest first

    def __getitem__(self, which: np.ndarray) -> "_Hits":
        return _Hits(
            self.points[which],
            self.normals[which],
            self.parts[which],
            self.faces[which],
            self.rays[which],
        )

    def __len__(self) -> int:
        return len(self.rays)

    def first(self) -> "_Hits":
        return self[np.unique(self.rays, return_index=True)[1]]

    def upright(self) -> "_Hits":
        return self[np.abs(self.normals[:, 2]) < 0.7]

    @property
    def heights(self) -> np.ndarray:
        return self.points[:, 2]

    @property
    def spread(self) -> np.ndarray:
        return np.linalg.norm(self.points[:, :2], axis=1)


def bounds(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and the highest corner of each loose part."""
    # A vertex of no face is a part of its own.
    parts = np.full(len(mesh.vertices), mesh.parts.max() + 1)
    parts[mesh.triangles] = mesh.parts[:, None]
    order = np.argsort(parts, kind="stable")
    starts = np.flatnonzero(np.diff(parts[order], prepend=-1))
    corners = mesh.vertices[order]
    count = mesh.parts.max() + 1
    return np.minimum.reduceat(corners, starts)[:count], np.maximum.reduceat(corners, starts)[
        :count
    ]


def _probe(mesh: Mesh, ignored: np.ndarray) -> _Hits:
    rays, distances, faces = every_hit(mesh.vertices, mesh.triangles, ROWS)
    entering = np.sort(np.unique(rays * len(ignored) + mesh.parts[faces], return_index=True)[1])
    entering = entering[~ignored[mesh.parts[faces[entering]]]]
    rays = rays[entering]
    faces = faces[entering]
    a, b, c = mesh.vertices[mesh.triangles[faces]].swapaxes(0, 1)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    points = directions(ROWS).reshape(-1, 3)[rays] * distances[entering, None]
    return _Hits(points, normals, mesh.parts[faces], faces, rays)


def _covers(steep: _Hits) -> bool:
    return len(steep.first()) > STEEP * COLUMNS / 2


def _level(seen: _Hits, steep: _Hits, sign: int, areas: np.ndarray) -> float:
    """The height of the floor (`sign` -1) or of the ceiling (1).

    Where there is none, that of the walls' ends.
    """
    room_area = np.pi * np.median(seen.upright().spread) ** 2
    flat = steep[np.abs(steep.normals[:, 2]) > 0.99]
    steps = np.floor(sign * flat.heights / 0.03 + 0.37)
    for step, count in zip(*np.unique(steps, return_counts=True), strict=True):
        # The nearest one that is about as large as the room, so not a table or a bed.
        level = flat[steps == step]
        if count > STEEP * COLUMNS / 8 and areas[np.unique(level.parts)].sum() > 0.75 * room_area:
            return float(np.median(level.heights))
    among, percentile = (steep.first(), 90) if _covers(steep) else (seen, 99)
    return sign * float(np.percentile(sign * among.heights, percentile))


def _planes(hits: _Hits) -> np.ndarray:
    """A number for each hit that is shared by those in the same plane.

    A plane's nearest point to the eye names it.
    """
    nearest = hits.normals * (hits.points * hits.normals).sum(1, keepdims=True)
    return np.unique(np.floor(nearest / 0.02 + 0.37), axis=0, return_inverse=True)[1].ravel()


def _wall_pieces(upright: _Hits, foot: np.ndarray, head: np.ndarray) -> np.ndarray:
    """The parts that mostly lie in a plane whose parts, together, reach from floor to top: sills,
    lintels, panels.
    """
    planes = _planes(upright)
    parts = upright.parts
    levels = np.linspace(0.04, 0.96, 16)
    covered = np.zeros((len(planes), len(levels)), bool)
    np.logical_or.at(covered, planes, (foot[parts, None] <= levels) & (levels <= head[parts, None]))
    is_wall = covered[:, 0] & covered[:, -1] & (covered.mean(1) > 0.4)
    return (
        np.bincount(parts, is_wall[planes], len(foot)) > np.bincount(parts, minlength=len(foot)) / 2
    )


def _built(walls: _Hits, surrounds: np.ndarray) -> _Hits:
    """The hits on wide planes or on one shell around the eye, which leaves out trees and rocks."""
    planes = _planes(walls)
    widths = np.bincount(np.unique(planes * COLUMNS + walls.rays % COLUMNS) // COLUMNS)
    return walls[(widths[planes] > 3) | surrounds[walls.parts]]


def _footprint(
    low: np.ndarray, high: np.ndarray, roof: np.ndarray, built: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the `roof` parts, together with the `built` parts that adjoin them, in plan."""
    joined = roof
    while True:
        least = low[joined, :2].min(0) - TOUCH
        most = high[joined, :2].max(0) + TOUCH
        grown = joined | (built & ((low[:, :2] < most) & (high[:, :2] > least)).all(1))
        if (grown == joined).all():
            return least, most
        joined = grown


def _closing(solid: _Hits, is_room: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The other parts that close the room off: eave and knee walls, galleries, partitions and shut
    doors.
    """
    count = len(is_room)
    # How far the room is along each ray, after a row of nothing.
    behind = np.full((ROWS + 1) * COLUMNS, np.inf)
    known = solid[is_room[solid.parts]].first()
    behind[known.rays + COLUMNS] = np.linalg.norm(known.points, axis=1)
    others = solid[~is_room[solid.parts]]
    distances = np.linalg.norm(others.points, axis=1)
    gaps = behind[others.rays + COLUMNS] - distances

    def mostly(is_so: np.ndarray) -> np.ndarray:
        return (
            np.bincount(others.parts, is_so, count) > np.bincount(others.parts, minlength=count) / 2
        )

    width = np.linalg.norm((high - low)[:, :2], axis=1)
    height = (high - low)[:, 2]
    is_large = ((height > PROP_SIZE) & (width > 1)) | ((low[:, 2] > 0.3) & (width > PROP_SIZE))
    # A part that alone keeps rays in is a wall if the room goes on straight above it. A sofa at a
    # French window is not.
    goes_on = np.isinf(gaps) & (np.abs(behind[others.rays] - distances) < 0.1 + 0.1 * distances)
    is_joined = np.bincount(others.parts, goes_on, count) > 0
    is_knee_wall = (width > 2 * PROP_SIZE) & (np.bincount(others.parts, np.isinf(gaps), count) > 0)
    return (is_large & mostly(gaps > GAP)) | (is_joined & mostly(np.isinf(gaps))) | is_knee_wall


def find_room(mesh: Mesh, is_clear: np.ndarray) -> Shell | None:
    """None if no walls stand around the eye.

    Faces that are clear help to make a room, but close nothing off.
    """
    low, high = bounds(mesh)
    footprint = (high - low)[:, :2]
    surrounds = (low < 0.01) & (high > -0.01)
    hits = _probe(mesh, surrounds.all(1) & (footprint < PROP_SIZE).all(1))
    seen = hits.first()
    if not seen.upright():
        return None
    above = hits[hits.rays < STEEP * COLUMNS]
    below = hits[hits.rays >= (ROWS - STEEP) * COLUMNS]
    floor = _level(seen, below, -1, footprint.prod(1))
    top = _level(seen, above, 1, footprint.prod(1))
    # With no ceiling, low things are props.
    if top <= 0 or top - floor < (0.1 if _covers(above) else 2):
        return None

    foot = (low[:, 2] - floor) / (top - floor)  # in room heights
    head = (high[:, 2] - floor) / (top - floor)  # in room heights
    broad = np.linalg.norm(footprint, axis=1) > top - floor
    is_floor = (head < 0.01) | (broad & (head < 0.1))
    is_ceiling = (foot > 0.99) | (broad & (head > 0.9))
    is_wall = ((foot < 0.1) & (head > 0.92)) | _wall_pieces(hits.upright(), foot, head)
    is_room = (is_floor | is_ceiling | is_wall) & (np.bincount(hits.parts, minlength=len(foot)) > 0)

    least = np.full(2, -np.inf)
    most = np.full(2, np.inf)
    roof = np.bincount(above[is_room[above.parts]].first().parts, minlength=len(foot)) > 0
    if is_roofed := _covers(above) and roof.any():
        least, most = _footprint(low, high, roof, is_room & ~is_floor)
        indoors = Shell(is_room, low=least, high=most).spans(hits.points)
        # A blockout has no materials, so there a thin sheet between sill and lintel is taken for a
        # pane.
        is_pane = (footprint.min(1) < 0.03) & (foot > 0.1) & (head < 0.92)
        is_open = is_clear[hits.faces] | (is_pane[hits.parts] & (mesh.materials[hits.faces] == 0))
        solid = hits[indoors & (~is_open | (is_room[hits.parts] & ~is_clear[hits.faces]))]
        while (more := _closing(solid, is_room, low, high)).any():
            is_room |= more
        hits = hits[indoors]
        is_room &= np.bincount(hits.parts, minlength=len(foot)) > 0

    walls = hits[is_room[hits.parts]].first().upright()
    walls = walls[np.abs((walls.heights - floor) / (top - floor) - 0.5) < 0.42]
    if walls and not _covers(above):
        walls = _built(walls, surrounds[:, :2].all(1))
    # The nearest wall at each azimuth. What lies beyond is seen through an opening.
    nearest = np.full(COLUMNS, np.inf)
    np.minimum.at(nearest, walls.rays % COLUMNS, walls.spread)
    if np.isfinite(nearest).mean() < ENCLOSED:
        return None
    reach = 1.5 * (walls.spread if is_roofed else nearest[np.isfinite(nearest)]).max()
    return Shell(is_room[mesh.parts], reach, least, most)
