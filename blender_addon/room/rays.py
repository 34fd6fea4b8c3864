"""Finds where a panorama's rays meet triangles. Which way their normals point makes no difference.

Each column of rays lies in one upright plane. That plane cuts a triangle in a segment, which covers
a run of rows. So all the hits come from whole-array arithmetic, which needs no tree and lets
Blender's interface run meanwhile.
"""

from collections.abc import Iterator

import numpy as np

CHUNK = 100_000
_SLACK = 1e-6  # of a pixel, so that no ray slips between two triangles

Hits = tuple[np.ndarray, np.ndarray, np.ndarray]  # pixel numbers, distances and triangle numbers


def directions(height: int) -> np.ndarray:
    """Where each pixel of an environment texture looks, top row first: the middle is +X, and a
    quarter in is +Y.
    """
    steps = (np.arange(2 * height) + 0.5) * np.pi / height
    azimuth, polar = np.meshgrid(np.pi - steps, steps[:height])
    return np.stack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], -1
    )


def pixels(rays: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of an environment texture that each of (..., 3) directions falls in."""
    x, y, z = np.moveaxis(rays, -1, 0)
    rows = np.arctan2(np.hypot(x, y), z) / np.pi * height
    columns = (1 - np.arctan2(y, x) / np.pi) * height
    return rows.astype(int).clip(max=height - 1), columns.astype(int) % (2 * height)


def evenly(count: int) -> np.ndarray:
    """Evenly spread directions: (count, 3)."""
    z = (2 * np.arange(count) + 1) / count - 1
    turn = np.arange(count) * np.pi * (3 - 5**0.5)
    return np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z], -1)


def turned(vector: np.ndarray, angle: float) -> np.ndarray:
    """About Z, as a world's Rotation turns it."""
    x, y, z = vector
    return np.array(
        [x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle), z]
    )


def _spans(low: np.ndarray, high: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every whole number in each range, with the index of its range, a chunk at a time."""
    first = np.ceil(low - _SLACK).astype(int)
    counts = (np.floor(high + _SLACK).astype(int) - first + 1).clip(0)
    ends = counts.cumsum()
    for which in np.split(
        np.flatnonzero(counts), np.flatnonzero(np.diff(ends[counts > 0] // CHUNK)) + 1
    ):
        if len(which):
            owners = which.repeat(counts[which])
            starts = (counts[which].cumsum() - counts[which]).repeat(counts[which])
            yield owners, first[owners] + np.arange(len(owners)) - starts


def _cut(corners: np.ndarray, azimuths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which of (n, 3, 3) triangles their planes cut, and the cuts' ends, as outwards + 1j *
    upwards.
    """
    cos = np.cos(azimuths)[:, None]
    sin = np.sin(azimuths)[:, None]
    side = corners[..., 1] * cos - corners[..., 0] * sin
    points = corners[..., 0] * cos + corners[..., 1] * sin + 1j * corners[..., 2]
    crossed = (side > 0) != (np.roll(side, -1, 1) > 0)
    index, edge = np.nonzero(crossed)  # two edges of each
    a = (index, edge)
    b = (index, (edge + 1) % 3)
    ends = (points[a] * side[b] - points[b] * side[a]) / (side[b] - side[a])
    return index[::2], ends[::2], ends[1::2]


def cast(vertices: np.ndarray, triangles: np.ndarray, height: int) -> Iterator[Hits]:
    """Every hit of the rays from the origin, in no order, a chunk at a time."""
    pitch = np.pi / height
    columns = (np.pi - np.arctan2(vertices[:, 1], vertices[:, 0])) / pitch - 0.5
    for start in range(0, len(triangles), CHUNK):
        chunk = triangles[start : start + CHUNK]
        first = columns[chunk[:, 0]]
        b, c = (
            (columns[chunk[:, corner]] - first + height) % (2 * height) - height
            for corner in (1, 2)
        )
        low = first + np.minimum(np.minimum(b, c), 0)
        high = first + np.maximum(np.maximum(b, c), 0)
        around = high - low > height - 0.01  # it lies straight above or below
        low[around] = 0
        high[around] = 2 * height - 1
        for owners, column in _spans(low, high):
            column %= 2 * height
            cut, p, q = _cut(vertices[chunk[owners]], np.pi - (column + 0.5) * pitch)
            ahead = np.flatnonzero((p.real > 0) | (q.real > 0))
            cut = cut[ahead]
            p = p[ahead]
            q = q[ahead]
            # An end that is behind is replaced by the pole at which the segment passes behind.
            twice_area = p.real * q.imag - p.imag * q.real
            pole = np.where((twice_area > 0) == (p.real > 0), 0, np.pi)
            rows = [
                np.where(end.real > 0, np.arctan2(end.real, end.imag), pole) / pitch - 0.5
                for end in (p, q)
            ]
            for segment, row in _spans(np.minimum(*rows), np.maximum(*rows)):
                polar = (row + 0.5) * pitch
                along = (q - p)[segment]
                slant = np.sin(polar) * along.imag - np.cos(polar) * along.real
                with np.errstate(divide="ignore", invalid="ignore"):
                    distances = np.abs(twice_area[segment] / slant)
                real = np.isfinite(distances)
                pairs = cut[segment[real]]
                yield row[real] * 2 * height + column[pairs], distances[real], start + owners[pairs]


def every_hit(vertices: np.ndarray, triangles: np.ndarray, height: int) -> Hits:
    """By pixel, and the nearest first."""
    nothing = np.empty(0, int), np.empty(0), np.empty(0, int)
    pixels, distances, faces = map(
        np.concatenate, zip(nothing, *cast(vertices, triangles, height), strict=True)
    )
    order = np.lexsort((distances, pixels))
    return pixels[order], distances[order], faces[order]


def nearest(vertices: np.ndarray, triangles: np.ndarray, height: int) -> np.ndarray:
    """The distance to the first surface at every pixel, infinite where there is none."""
    found = np.full(2 * height * height, np.inf)
    for pixels, distances, _ in cast(vertices, triangles, height):
        np.minimum.at(found, pixels, distances)
    return found.astype(np.float32).reshape(height, -1)
