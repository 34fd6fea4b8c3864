"""Tells the walls, floor and ceiling around a viewpoint from the props.

A coarse probe finds the levels of the floor and of the top of the room. A loose part then belongs to the room if it
spans the two, lies along one of them, or is a piece of a wall whose pieces together span them.
"""

from dataclasses import dataclass

import numpy as np

from .geometry import PROP_SIZE, Mesh
from .rays import Caster, directions

PROBE_HEIGHT = 64
ENCLOSED = 0.35  # the share of the horizon that walls must fill; two walls of a corner fill about half


@dataclass(frozen=True)
class _Hits:
    """Where each probe ray enters each part."""

    points: np.ndarray  # from the eye
    normals: np.ndarray
    parts: np.ndarray
    rays: np.ndarray  # in rising order; a ray's hits are nearest first

    @property
    def upright(self) -> np.ndarray:
        return np.abs(self.normals[:, 2]) < 0.7

    def first(self, among: np.ndarray) -> np.ndarray:
        """The index of each ray's nearest hit among some."""
        return np.flatnonzero(among)[np.unique(self.rays[among], return_index=True)[1]]


def _probe(mesh: Mesh, caster: Caster, eye: np.ndarray, ignored: set[int]) -> _Hits:
    rays, rows = directions(PROBE_HEIGHT).reshape(-1, 3), []
    for index, ray in enumerate(rays):
        entered = set(ignored)
        for distance, normal, triangle in caster.through(eye, ray):
            if (part := mesh.parts[triangle]) not in entered:
                entered.add(part)
                rows.append((distance, *normal, part, index))
    table = np.array(rows).reshape(-1, 6)
    parts, indices = table[:, 4:].astype(int).T
    return _Hits(rays[indices] * table[:, :1], table[:, 1:4], parts, indices)


def _levels(hits: _Hits) -> tuple[float, float]:
    """The heights of the floor and of the ceiling, or where there is none, of the foot and the top of the walls."""
    seen = hits.first(np.ones(len(hits.rays), bool))
    heights, rows = hits.points[seen, 2], hits.rays[seen] // (2 * PROBE_HEIGHT)
    band = PROBE_HEIGHT * 3 // 8  # steep rays seldom leave through a window
    below, above = heights[rows >= PROBE_HEIGHT - band], heights[rows < band]
    half = band * PROBE_HEIGHT
    floor = np.percentile(below, 10) if len(below) > half else np.percentile(heights, 1)
    return floor, np.percentile(above, 90) if len(above) > half else np.percentile(heights, 99)


def _bounds(mesh: Mesh, eye: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(mesh.parts, kind="stable")
    corners = mesh.vertices[mesh.triangles[order].ravel()]
    starts = 3 * np.searchsorted(mesh.parts[order], np.arange(mesh.parts.max() + 1))
    return np.minimum.reduceat(corners, starts) - eye, np.maximum.reduceat(corners, starts) - eye


def _wall_pieces(hits: _Hits, foot: np.ndarray, head: np.ndarray) -> np.ndarray:
    """The parts that mostly lie in a plane whose parts, together, reach from floor to top: sills, lintels, panels."""
    points, normals, parts = hits.points[hits.upright], hits.normals[hits.upright], hits.parts[hits.upright]
    feet = normals * (points * normals).sum(1, keepdims=True)  # a plane's nearest point to the eye names it
    planes = np.unique(np.floor(feet / 0.02 + 0.37), axis=0, return_inverse=True)[1].ravel()
    levels = np.linspace(0.04, 0.96, 16)
    covered = np.zeros((len(planes), len(levels)), bool)
    np.logical_or.at(covered, planes, (foot[parts, None] <= levels) & (levels <= head[parts, None]))
    is_wall = covered[:, 0] & covered[:, -1] & (covered.mean(1) > 0.4)
    return np.bincount(parts, is_wall[planes], len(foot)) > np.bincount(parts, minlength=len(foot)) / 2


def find_room(mesh: Mesh, caster: Caster, eye: np.ndarray) -> tuple[np.ndarray, float] | None:
    """Which triangles make the room, and how far it reaches horizontally. None if no walls stand around the eye."""
    low, high = _bounds(mesh, eye)
    around_eye = (low < 0.01).all(1) & (high > -0.01).all(1) & ((high - low)[:, :2] < PROP_SIZE).all(1)
    hits = _probe(mesh, caster, eye, set(np.flatnonzero(around_eye)))
    if not hits.upright.any():
        return None
    floor, top = _levels(hits)
    if top <= max(floor, 0):
        return None
    foot, head = (low[:, 2] - floor) / (top - floor), (high[:, 2] - floor) / (top - floor)  # in room heights
    broad = np.linalg.norm((high - low)[:, :2], axis=1) > top - floor
    is_floor = (head < 0.01) | (broad & (head < 0.1))
    is_ceiling = (foot > 0.99) | (broad & (head > 0.9))
    is_wall = ((foot < 0.1) & (head > 0.92)) | _wall_pieces(hits, foot, head)
    is_room = (is_floor | is_ceiling | is_wall) & (np.bincount(hits.parts, minlength=len(foot)) > 0)

    seen = hits.first(is_room[hits.parts])
    level = (hits.points[seen, 2] - floor) / (top - floor)
    walls = seen[hits.upright[seen] & (level > 0.08) & (level < 0.92)]
    nearest = np.full(2 * PROBE_HEIGHT, np.inf)  # for each azimuth; what lies beyond is seen through an opening
    np.minimum.at(nearest, hits.rays[walls] % len(nearest), np.linalg.norm(hits.points[walls, :2], axis=1))
    if np.isfinite(nearest).mean() < ENCLOSED:
        return None
    return is_room[mesh.parts], 1.5 * nearest[np.isfinite(nearest)].max()
