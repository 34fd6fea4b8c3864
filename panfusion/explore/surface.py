"""A distance map as triangles, torn where one thing stands in front of another.

It works on nearness, one over the distance: the sky is then 0, and a plane changes evenly even at a
grazing angle.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import Delaunay

from ..imaging import sphere
from ..imaging.resize import Kernel, resample

JUMP = 0.04  # the least change of nearness, as a share, that can be an edge
CLIFF = 0.2  # a change that is an edge even beside another, as on both sides of a pole
CELL = 4  # pixels between vertices, where the surface is flat
FLAT = 0.004  # how far from flat that may be, as a share of the distance
AROUND = ("nearest", "wrap")  # a panorama's borders, for scipy's filters


@dataclass(frozen=True)
class Sheet:
    vertices: np.ndarray  # (n, 3) metres from the viewpoint
    places: np.ndarray  # (n, 2) rows and columns of the map, with pixel centres at whole numbers
    faces: np.ndarray  # (m, 3), anticlockwise from the viewpoint


def grown(mask: np.ndarray, pixels: int = 1) -> np.ndarray:
    return ndimage.maximum_filter(mask, 2 * pixels + 1, mode=AROUND)


def closest(mask: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """How many pixels each is from the closest that is marked, and where that is."""
    margin = mask.shape[1] // 8
    inner = slice(margin, -margin)
    gaps, (rows, columns) = ndimage.distance_transform_edt(
        ~np.pad(mask, ((0, 0), (margin, margin)), "wrap"), return_indices=True
    )
    return gaps[:, inner], (rows[:, inner], (columns[:, inner] - margin) % mask.shape[1])


def _jumps(near: np.ndarray, axis: int) -> np.ndarray:
    """Whether an edge lies between each pixel and the next."""
    following = np.roll(near, -1, axis) if axis else np.r_[near[1:], near[-1:]]
    step = np.abs(following - near)
    nearer = np.maximum(near, following)
    gentle, steep = np.sort([np.roll(step, 1, axis), np.roll(step, -1, axis)], 0)
    # At a corner of the room, the step is no larger than on its steeper side.
    stands_out = step > np.minimum(JUMP * nearer + steep, CLIFF * nearer)
    return (stands_out & (step > JUMP * nearer + 2 * gentle)) | ((near == 0) != (following == 0))


def torn(near: np.ndarray) -> np.ndarray:
    """Whether an edge crosses the square between each pixel and its neighbours below and to the
    right.
    """
    down = _jumps(near, 0)
    across = _jumps(near, 1)
    return down | np.roll(down, -1, 1) | across | np.r_[across[1:], across[-1:]]


def regrid(near: np.ndarray, height: int) -> np.ndarray:
    """The map at another size, with its edges still sharp."""
    if len(near) == height:
        return near
    planes = np.dstack([near, grown(torn(near), 1 + len(near) // height)]).astype(np.float32)
    sharp, edges = np.moveaxis(resample(planes, 2 * height, Kernel.NEAREST), -1, 0)
    return np.where(edges > 0, sharp, resample(planes[..., :1], 2 * height)[..., 0])


def widened(near: np.ndarray) -> np.ndarray:
    """A pixel beside an edge has both sides' colours.

    It goes with the nearer, or it would leave a ghost behind.
    """
    nearest = ndimage.maximum_filter(near, 3, mode=AROUND)
    beside = torn(near)
    beside |= np.roll(beside, 1, 0)
    return np.where((beside | np.roll(beside, 1, 1)) & (near < (1 - JUMP) * nearest), nearest, near)


def _framed(plane: np.ndarray) -> np.ndarray:
    """With a row for each pole, and the first column again at the end."""
    return np.pad(np.pad(plane, ((1, 1), (0, 0)), "edge"), ((0, 0), (0, 1)), "wrap")


def _needed(near: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """The pixels of a framed map that become vertices: a coarse lattice, and all where that would
    not do.
    """
    lattice = [np.unique(np.r_[0:size:CELL, size - 1]) for size in near.shape]
    between = [
        np.interp(np.arange(size), own, np.arange(len(own)))
        for size, own in zip(near.shape, lattice, strict=True)
    ]
    flat = ndimage.map_coordinates(
        near[np.ix_(*lattice)], np.meshgrid(*between, indexing="ij"), order=1, mode="nearest"
    )
    needed = grown(exact, 2) | (np.abs(flat - near) > FLAT * near)
    needed[np.ix_(*lattice)] = True
    needed[:, 0] = needed[:, -1] = needed[:, 0] | needed[:, -1]
    return needed


def triangulate(near: np.ndarray, keep: np.ndarray | None = None) -> Sheet:
    """All but the sky, or only what is marked to `keep`.

    No triangle is stretched across an edge.
    """
    height = len(near)
    tears = _framed(torn(near))
    near = _framed(near)
    keep = None if keep is None else _framed(keep)
    for pole in (0, -1):
        near[pole] = near[pole].mean() if near[pole].all() else 0
    nodes = np.argwhere(_needed(near, tears) if keep is None else keep)
    faces = Delaunay(nodes).simplices
    if keep is not None:
        faces = faces[np.ptp(nodes[faces], axis=1).max(1) == 1]
    corners = nodes[faces]
    values = near[*nodes.T][faces]
    # A triangle across an edge is laid flat with its near side, so that the viewpoint still sees no
    # gap.
    nearest = ndimage.maximum_filter(near, 3, mode="nearest")
    is_far = values < (1 - JUMP) * values.max(1, keepdims=True)
    moved = (tears[*corners.min(1).T][:, None] & is_far) | (values == 0)
    solid = (values > 0).any(1) & (nearest[*nodes.T][faces] > 0).all(1)
    used, renumbered = np.unique((2 * faces + moved)[solid], return_inverse=True)
    rows, columns = nodes[used // 2].T
    values = np.where(used % 2, nearest[rows, columns], near[rows, columns])
    places = np.stack([(rows - 1.0).clip(-0.5, height - 0.5), columns], -1)
    vertices = sphere.directions_at(places[:, 0], columns % (2 * height), height) / values[:, None]
    return Sheet(vertices.astype(np.float32), places, renumbered.reshape(-1, 3))
