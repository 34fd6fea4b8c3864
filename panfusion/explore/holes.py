"""A first guess at what a step brings into view: the surface that was hidden goes on."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..imaging import sphere
from .place import Sight, plain

SAMPLES = 96  # along a ray
HOLD = 0.01  # how firmly a pixel keeps its guess, so that colours run for about ten pixels
DARK = 1e-4
# Pixels from an edge at which to look for the pure background, the best first.
BACK = np.array([2, 4, 6, 1, 0])


def _background(
    before: Sight, eye: np.ndarray, rays: np.ndarray
) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """The pixel of `before` that each ray passes last before it goes behind something, and its own
    nearness then.
    """
    height = len(before.near)
    offset = eye - before.eye
    top = 1 / max(1 / before.near.max() - float(np.linalg.norm(offset)), 0.1)
    nears = np.linspace(top, 0, SAMPLES, dtype=np.float32)
    # From the earlier position to each sample, times its nearness.
    towards = rays[:, None] + nears[:, None] * offset
    hidden = before.near[sphere.pixels(towards, height)] * np.linalg.norm(towards, axis=-1) > nears
    last = nears[SAMPLES - 1 - np.argmin(hidden[:, ::-1], 1)]
    # As a change of nearness.
    pixel = np.pi / height / np.linalg.norm(np.cross(rays, offset), axis=1).clip(0.02)
    rows, columns = sphere.pixels(
        rays[:, None] + (last[:, None] + BACK * pixel[:, None])[..., None] * offset, height
    )
    nears = before.near[rows, columns]
    best = np.arange(len(rays)), np.argmax(nears <= 1.05 * nears.min(1, keepdims=True), 1)
    return (rows[best], columns[best]), last


def _normals(sight: Sight, pixels: tuple[np.ndarray, ...]) -> np.ndarray:
    """The median around each pixel, on its own side of any edge.

    A single triangle's may be anything.
    """
    down, right = np.mgrid[-4:5:2, -4:5:2].reshape(2, -1)
    rows, columns = (one[:, None] for one in pixels)
    around = (rows + down).clip(0, len(sight.near) - 1), (columns + right) % sight.near.shape[1]
    own = np.abs(sight.near[around] - sight.near[rows, columns]) <= 0.08 * sight.near[rows, columns]
    normals = (
        np.ma.median(
            np.ma.array(sight.normals[around], mask=~own[..., None].repeat(3, -1)), 1
        ).filled(0)
        + 1e-6
    )
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _blend(sight: Sight, holes: np.ndarray) -> None:
    """Let the guesses run into each other and into the surface around them, but not across an edge."""
    (rows, columns) = np.nonzero(holes)
    (height, width) = holes.shape
    numbers = holes.cumsum().reshape(holes.shape) - 1
    own = np.arange(len(rows))
    values = np.dstack(
        [
            np.log(np.where(holes[..., None], sight.radiance, plain(sight.radiance)) + DARK),
            sight.near,
        ]
    )
    # A screened Poisson equation: each pixel is the mean of its neighbours and, a little, of its
    # guess.
    diagonal = np.full(len(own), HOLD)
    wanted = HOLD * values[holes].astype(float)
    links = []
    for down, right in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        beside = (rows + down).clip(0, height - 1), (columns + right) % width
        joined = np.abs(sight.near[beside] - sight.near[holes]) <= 0.1 * sight.near[holes]
        diagonal += joined
        wanted += (joined & ~holes[beside])[:, None] * values[beside]
        links.append(np.stack([own, numbers[beside]])[:, joined & holes[beside]])
    pairs = np.hstack(links)
    matrix = sparse.diags_array(diagonal) - sparse.coo_array(
        (np.ones(pairs.shape[1]), pairs), (len(own),) * 2
    )
    solved = splu(matrix.tocsc()).solve(wanted)
    sight.radiance[holes] = (np.exp(solved[:, :3]) - DARK).clip(0)
    sight.near[holes] = solved[:, 3].clip(0)


def guess(sight: Sight, holes: np.ndarray, before: Sight, all_rays: np.ndarray) -> None:
    """Fill a sight's holes in place, from the sight of the position before it."""
    colours = plain(before.radiance)
    for rows in np.array_split(np.arange(len(holes)), 16):
        here = np.nonzero(holes[rows])
        here = (rows[here[0]], here[1])
        rays = all_rays[here]
        source, limit = _background(before, sight.eye, rays)
        near = before.near[source]
        normals = _normals(before, source)
        to_source = all_rays[source] + near[:, None] * (before.eye - sight.eye)
        depth = (normals * to_source).sum(1)
        on_plane = near * (normals * rays).sum(1) / np.where(np.abs(depth) < 1e-4, 1e-4, depth)
        level = near / np.linalg.norm(to_source, axis=1)
        sight.near[here] = np.minimum(
            on_plane.clip(0.6 * level, 1.6 * level), np.maximum(limit, 0.6 * level)
        )
        sight.normals[here] = normals
        sight.radiance[here] = colours[source]
    _blend(sight, holes)
