"""Finds windows, doorways and skylights: the places where the rays that leave a room cross its
walls.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from . import dot, tangents
from .survey import Survey

MAX_OPENINGS = 12
THICKNESS = 0.7  # metres: planes that are nearer each other are the layers of one wall
APART = 0.45  # metres: holes that are nearer each other in a wall are one opening
MARGIN = 0.06


@dataclass(frozen=True)
class Opening:
    """A rectangle."""

    centre: np.ndarray
    normal: np.ndarray  # into the room
    width: float  # along the first of the normal's `tangents`
    height: float

    def corners(self, margin: float = 0) -> np.ndarray:
        across, up = tangents(self.normal)
        signs = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        return self.centre + signs * (self.width / 2 + margin, self.height / 2 + margin) @ np.stack(
            [across, up]
        )

    def distances(
        self, origins: np.ndarray, directions: np.ndarray, margin: float = 0
    ) -> np.ndarray:
        """How far each ray goes before it leaves through this, or infinity."""
        approach = directions @ self.normal
        distances = ((self.centre - origins) @ self.normal) / np.minimum(approach, -1e-9)
        offsets = (origins + directions * distances[:, None] - self.centre) @ np.stack(
            tangents(self.normal)
        ).T
        within = (np.abs(offsets) < (self.width / 2 + margin, self.height / 2 + margin)).all(1)
        return np.where((approach < 0) & (distances > 0) & within, distances, np.inf)


def _around(points: np.ndarray, normal: np.ndarray, margin: float) -> Opening:
    axes = np.stack([*tangents(normal), normal])
    local = points @ axes.T
    low = local.min(0)
    high = local.max(0)
    centre = np.array([*(low + high)[:2] / 2, np.median(local[:, 2])]) @ axes
    return Opening(
        centre, normal, float(high[0] - low[0] + 2 * margin), float(high[1] - low[1] + 2 * margin)
    )


def _walls(points: np.ndarray, normals: np.ndarray) -> Iterator[Opening]:
    """The outline of each plane that many of the points lie in."""
    keys = np.column_stack(
        [np.floor(normals / 0.1 + 0.37), np.floor(dot(points, normals) / 0.06 + 0.37)]
    )
    planes = np.unique(keys.astype(np.int64) @ (1, 64, 64**2, 64**3), return_inverse=True)[1]
    counts = np.bincount(planes)
    for plane in np.argsort(-counts)[:60]:
        if counts[plane] > max(12, len(points) / 500):
            normal = np.median(normals[planes == plane], 0)
            if normal[2] < 0.9:  # a floor or a table has no window
                yield _around(points[planes == plane], normal / np.linalg.norm(normal), 0.1)


def _missing_walls(walls: list[Opening], points: np.ndarray) -> Iterator[Opening]:
    """For each large upright wall, the plane across the room from it."""
    for wall in walls[:6]:
        if abs(wall.normal[2]) < 0.1:
            depth = np.percentile((points - wall.centre) @ wall.normal, 99)
            yield replace(wall, centre=wall.centre + depth * wall.normal, normal=-wall.normal)


def _clusters(flat: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of each group of (n, 2) points that no empty band cuts across."""
    groups = [np.arange(len(flat))]
    while groups:
        group = groups.pop()
        for axis in (0, 1):
            ordered = group[np.argsort(flat[group, axis])]
            steps = np.diff(flat[ordered, axis])
            # Among few points, there are wide bands by chance.
            cuts = np.flatnonzero(steps > max(APART, 7 * steps.sum() / len(group))) + 1
            if len(cuts):
                groups += np.split(ordered, cuts)
                break
        else:
            yield group


def find_openings(survey: Survey, *, missing_walls: bool) -> list[Opening]:
    """Those that let most rays out first.

    A missing ceiling is none, and a missing wall is one only if asked for.
    """
    escapes = survey.escapes
    hits = survey.hits
    mesh = survey.tracer.mesh
    origins = survey.points[escapes.samples]
    directions = escapes.directions
    # A wall that is all glass is known only from the rays that went through it.
    glazed = np.flatnonzero(escapes.layers[:, 0] >= 0)
    panes = escapes.layers[glazed, (escapes.layers[glazed] >= 0).sum(1) - 1]
    glass = survey.tracer.normals[panes]
    glass *= -np.sign(dot(glass, directions[glazed]))[:, None]
    corner = mesh.vertices[mesh.triangles[panes, 0]]
    far = dot(corner - origins[glazed], glass) / np.minimum(dot(directions[glazed], glass), -1e-9)
    points = np.concatenate(
        [hits.points[hits.landed], origins[glazed] + directions[glazed] * far[:, None]]
    )
    walls = list(_walls(points, np.concatenate([hits.normals[hits.landed], glass])))
    if not walls or not len(origins):
        return []
    if missing_walls and not survey.is_ground.all():
        walls += list(_missing_walls(walls, survey.points[~survey.is_ground]))

    # A ray leaves through the last wall that it crosses, and enters that wall at its innermost
    # layer.
    distances = np.stack([wall.distances(origins, directions) for wall in walls], 1)
    crossed = np.isfinite(distances)
    normals = np.array([wall.normal for wall in walls])
    last = np.where(crossed, distances, -1).argmax(1)
    # The depth of each wall, along each wall's normal.
    depths = (np.array([wall.centre for wall in walls]) @ normals.T).T
    is_layer = (normals @ normals.T > 0.98) & (
        np.abs(depths - depths.diagonal()[:, None]) < THICKNESS
    )
    inner = np.where(is_layer[last], distances, np.inf).argmin(1)

    found = []
    for index, wall in enumerate(walls):
        rays = np.flatnonzero((inner == index) & crossed.any(1))
        if not len(rays):
            continue
        points = origins[rays] + directions[rays] * distances[rays, index, None]
        for group in _clusters(points @ np.stack(tangents(wall.normal)).T):
            if len(group) > max(3, len(origins) / 150):
                found.append((rays[group], _around(points[group], wall.normal, MARGIN)))

    # Some rays cross the plane of a sill or of the eaves on their way out. Their window has already
    # been found.
    openings = []
    is_covered = np.zeros(len(origins), bool)
    for rays, opening in sorted(found, key=lambda pair: -len(pair[0])):
        if is_covered[rays].mean() < 0.4 and min(opening.width, opening.height) > 0.25:
            openings.append(opening)
            # Some start in it.
            is_covered |= np.isfinite(opening.distances(origins - directions, directions, 0.1))
    return openings[:MAX_OPENINGS]
