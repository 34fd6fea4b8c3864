"""Tells the walls, floor and ceiling around a viewpoint from the props.

A coarse probe finds the levels of the floor and of the top of the room. A loose part then belongs to the room if it
spans the two, lies along one of them, or is a piece of a wall whose pieces together span them.
"""

from dataclasses import dataclass

import numpy as np

from .geometry import PROP_SIZE, Mesh
from .rays import directions, every_hit

ROWS, COLUMNS = 64, 128  # of the probe
STEEP = 24  # the rows at the top and at the bottom whose rays seldom leave through a window
ENCLOSED = 0.35  # the share of the horizon that walls must fill; the two walls of a corner fill about half


@dataclass(frozen=True)
class _Hits:
    """Where each probe ray enters each part."""

    points: np.ndarray  # from the eye
    normals: np.ndarray
    parts: np.ndarray
    rays: np.ndarray  # in rising order; a ray's hits are nearest first

    def __getitem__(self, which: np.ndarray) -> "_Hits":
        return _Hits(self.points[which], self.normals[which], self.parts[which], self.rays[which])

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
    parts = np.full(len(mesh.vertices), mesh.parts.max() + 1)  # a vertex of no face is a part of its own
    parts[mesh.triangles] = mesh.parts[:, None]
    order = np.argsort(parts, kind="stable")
    starts, corners = np.flatnonzero(np.diff(parts[order], prepend=-1)), mesh.vertices[order]
    count = mesh.parts.max() + 1
    return np.minimum.reduceat(corners, starts)[:count], np.maximum.reduceat(corners, starts)[:count]


def _probe(mesh: Mesh, ignored: np.ndarray) -> _Hits:
    rays, distances, faces = every_hit(mesh.vertices, mesh.triangles, ROWS)
    entering = np.sort(np.unique(rays * len(ignored) + mesh.parts[faces], return_index=True)[1])
    entering = entering[~ignored[mesh.parts[faces[entering]]]]
    rays, faces = rays[entering], faces[entering]
    a, b, c = mesh.vertices[mesh.triangles[faces]].swapaxes(0, 1)
    normals = np.cross(b - a, c - a)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    return _Hits(directions(ROWS).reshape(-1, 3)[rays] * distances[entering, None], normals, mesh.parts[faces], rays)


def _covers(steep: _Hits) -> bool:
    return len(steep.first()) > STEEP * COLUMNS / 2


def _level(seen: _Hits, steep: _Hits, sign: int, areas: np.ndarray) -> float:
    """The height of the floor (`sign` -1) or of the ceiling (1). Where there is none, that of the walls' ends."""
    room_area = np.pi * np.median(seen.upright().spread) ** 2
    flat = steep[np.abs(steep.normals[:, 2]) > 0.99]
    steps = np.floor(sign * flat.heights / 0.03 + 0.37)
    for step, count in zip(*np.unique(steps, return_counts=True), strict=True):
        level = flat[steps == step]  # the nearest one that is about as large as the room, so not a table or a bed
        if count > STEEP * COLUMNS / 8 and areas[np.unique(level.parts)].sum() > 0.75 * room_area:
            return float(np.median(level.heights))
    among, percentile = (steep.first(), 90) if _covers(steep) else (seen, 99)
    return sign * float(np.percentile(sign * among.heights, percentile))


def _planes(hits: _Hits) -> np.ndarray:
    """A number for each hit that is shared by those in the same plane. A plane's nearest point to the eye names it."""
    nearest = hits.normals * (hits.points * hits.normals).sum(1, keepdims=True)
    return np.unique(np.floor(nearest / 0.02 + 0.37), axis=0, return_inverse=True)[1].ravel()


def _wall_pieces(upright: _Hits, foot: np.ndarray, head: np.ndarray) -> np.ndarray:
    """The parts that mostly lie in a plane whose parts, together, reach from floor to top: sills, lintels, panels."""
    planes, parts, levels = _planes(upright), upright.parts, np.linspace(0.04, 0.96, 16)
    covered = np.zeros((len(planes), len(levels)), bool)
    np.logical_or.at(covered, planes, (foot[parts, None] <= levels) & (levels <= head[parts, None]))
    is_wall = covered[:, 0] & covered[:, -1] & (covered.mean(1) > 0.4)
    return np.bincount(parts, is_wall[planes], len(foot)) > np.bincount(parts, minlength=len(foot)) / 2


def _built(walls: _Hits, surrounds: np.ndarray) -> _Hits:
    """The hits on wide planes or on one shell around the eye, which leaves out trees and rocks."""
    planes = _planes(walls)
    widths = np.bincount(np.unique(planes * COLUMNS + walls.rays % COLUMNS) // COLUMNS)
    return walls[(widths[planes] > 3) | surrounds[walls.parts]]


def find_room(mesh: Mesh) -> tuple[np.ndarray, float] | None:
    """Which triangles make the room, and how far it reaches horizontally. None if no walls stand around the eye."""
    low, high = bounds(mesh)
    footprint, surrounds = (high - low)[:, :2], (low < 0.01) & (high > -0.01)
    hits = _probe(mesh, surrounds.all(1) & (footprint < PROP_SIZE).all(1))
    if not (seen := hits.first()).upright():
        return None
    above, below = hits[hits.rays < STEEP * COLUMNS], hits[hits.rays >= (ROWS - STEEP) * COLUMNS]
    floor, top = _level(seen, below, -1, footprint.prod(1)), _level(seen, above, 1, footprint.prod(1))
    if top <= 0 or top - floor < (0.1 if _covers(above) else 2):  # with no ceiling, low things are props
        return None

    foot, head = (low[:, 2] - floor) / (top - floor), (high[:, 2] - floor) / (top - floor)  # in room heights
    broad = np.linalg.norm(footprint, axis=1) > top - floor
    is_floor = (head < 0.01) | (broad & (head < 0.1))
    is_ceiling = (foot > 0.99) | (broad & (head > 0.9))
    is_wall = ((foot < 0.1) & (head > 0.92)) | _wall_pieces(hits.upright(), foot, head)
    is_room = (is_floor | is_ceiling | is_wall) & (np.bincount(hits.parts, minlength=len(foot)) > 0)

    walls = hits[is_room[hits.parts]].first().upright()
    walls = walls[np.abs((walls.heights - floor) / (top - floor) - 0.5) < 0.42]
    if walls and not _covers(above):
        walls = _built(walls, surrounds[:, :2].all(1))
    nearest = np.full(COLUMNS, np.inf)  # for each azimuth; what lies beyond is seen through an opening
    np.minimum.at(nearest, walls.rays % COLUMNS, walls.spread)
    if np.isfinite(nearest).mean() < ENCLOSED:
        return None
    return is_room[mesh.parts], 1.5 * nearest[np.isfinite(nearest)].max()
