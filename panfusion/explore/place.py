"""All that is known of a place, and how it looks from anywhere in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from scipy import ndimage

from ..imaging import sphere
from ..imaging.resize import Kernel, blur, resample, resize
from ..imaging.warp import look
from .surface import AROUND, Sheet, closest, grown, torn, triangulate, widened

SKY_REACH = 30  # degrees that the sky is carried on behind what hides it
CLEARANCE = 0.15  # metres


@dataclass(frozen=True)
class Sight:
    """What is seen from one position, on the place's grid."""

    eye: np.ndarray
    radiance: np.ndarray
    near: np.ndarray  # one over the distance
    normals: np.ndarray


@dataclass(frozen=True)
class Layer:
    """What one position added to the place."""

    sight: Sight
    added: np.ndarray  # which of its pixels
    sheet: Sheet
    texture: np.ndarray  # a panorama

    @cached_property
    def nearest(self) -> np.ndarray:
        """The greatest nearness around each pixel.

        All that is nearer still was seen to be empty.
        """
        return ndimage.maximum_filter(self.sight.near, 5, mode=AROUND)


def plain(radiance: np.ndarray) -> np.ndarray:
    """Without small lights.

    They must not be smeared over what is unknown, or there would be more light.
    """
    size = 2 * (len(radiance) // 150) + 3
    eroded = ndimage.minimum_filter(radiance, size, mode=AROUND, axes=(0, 1))
    return ndimage.maximum_filter(eroded, size, mode=AROUND, axes=(0, 1))


class Place:
    """It begins as a panorama at the origin.

    `near` has the size of the grid that all geometry is worked out on.
    """

    def __init__(self, panorama: np.ndarray, near: np.ndarray) -> None:
        near = widened(near)
        self.rays = sphere.directions(len(near)).astype(np.float32)
        self.layers: list[Layer] = []
        self._meshes: list[tuple[np.ndarray, np.ndarray]] = []
        origin = np.zeros(3, np.float32)
        sheet = triangulate(near)
        small = resize(panorama, 2 * len(near))
        self._enter(origin, sheet)
        normals = self._cast(origin + 1e-4 / near.max(), self.rays)[2]  # no ray through a corner
        self.layers.append(Layer(Sight(origin, small, near, normals), near > 0, sheet, panorama))

        # Where the sky is hidden it holds the room's own colours, so that a crack in the mesh does
        # not show.
        self.sky_known = near == 0
        backdrop = plain(small)
        backdrop = np.where(
            self.sky_known[..., None], backdrop, np.minimum(backdrop, np.percentile(backdrop, 90))
        )
        if self.sky_known.any():
            gaps, sources = closest(self.sky_known)
            backdrop = np.where(
                gaps[..., None] < SKY_REACH / 180 * len(near), backdrop[sources], backdrop
            )
        self.sky = resample(blur(backdrop, len(near) // 2), panorama.shape[1])
        self._paint_sky(panorama, self.sky_known)

    def _paint_sky(self, radiance: np.ndarray, mask: np.ndarray) -> None:
        width = self.sky.shape[1]
        share = mask[..., None].astype(np.float32)
        for rows in sphere.bands(len(self.sky)):
            inside = resample(share, width, Kernel.NEAREST, rows) > 0
            if inside.any():
                colours = (
                    radiance[rows]
                    if radiance.shape[1] == width
                    else resample(radiance, width, rows=rows)
                )
                np.copyto(self.sky[rows], colours, where=inside)

    def _enter(self, eye: np.ndarray, sheet: Sheet) -> None:
        self._meshes.append((sheet.vertices + eye, sheet.faces.astype(np.int32)))
        self._tracer = EmbreeScene(robust=True)
        for mesh in self._meshes:
            TriangleMesh(self._tracer, *mesh)

    def _cast(self, eye: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The layer that each ray meets, or -1; the nearness there; and the normal, which faces the
        eye.
        """
        flat = np.ascontiguousarray(rays, np.float32).reshape(-1, 3)
        hits = self._tracer.run(np.tile(np.float32(eye), (len(flat), 1)), flat, output=1)
        layers = hits["geomID"].reshape(rays.shape[:-1])
        near = np.where(layers < 0, 0, 1 / hits["tfar"].reshape(layers.shape).clip(1e-6))
        normals = np.where(layers[..., None] < 0, rays, hits["Ng"].reshape(rays.shape))
        lengths = np.copysign(
            np.linalg.norm(normals, axis=-1).clip(1e-30), -np.einsum("...c,...c", normals, rays)
        )
        return layers, near, normals / lengths[..., None]

    def _colours(
        self, eye: np.ndarray, rays: np.ndarray, layers: np.ndarray, near: np.ndarray
    ) -> np.ndarray:
        # Nearly all is the first layer's.
        colours = look(self.layers[0].texture, rays + near[..., None] * eye)
        others = np.nonzero(layers)
        owners = layers[others]
        for index in np.unique(owners):
            met = tuple(axis[owners == index] for axis in others)
            texture, origin = (
                (self.sky, eye)
                if index < 0
                else (self.layers[index].texture, self.layers[index].sight.eye)
            )
            colours[met] = look(texture, (rays[met] + near[met][:, None] * (eye - origin))[None])[0]
        return colours

    def see(self, eye: np.ndarray) -> tuple[Sight, np.ndarray]:
        """What is known from here, and the holes: the pixels that show what no position has seen."""
        layers, near, normals = self._cast(eye, self.rays)
        sight = Sight(eye, self._colours(eye, self.rays, layers, near), near, normals)
        return sight, (layers < 0) & ~self.sky_known

    def render(self, sight: Sight) -> np.ndarray:
        """A sight again, at the first panorama's size."""
        if len(self.sky) == len(self.rays):
            return sight.radiance
        # Inside one smooth surface, the grid's distances do for a finer picture too. Only the rest
        # takes new rays.
        layers, near, _ = self._cast(sight.eye, self.rays)
        low, high = (
            kind(layers, 3, mode=AROUND)
            for kind in (ndimage.minimum_filter, ndimage.maximum_filter)
        )
        rough = grown(torn(near)) | (low != high) | ((layers < 0) & (sight.near > 0))
        coarse = np.where(rough, -2, layers).astype(np.float32)[..., None]
        radiance = np.empty_like(self.sky)
        for rows in sphere.bands(len(radiance)):
            rays = sphere.directions(len(radiance), rows).astype(np.float32)
            width = radiance.shape[1]
            owners = resample(coarse, width, Kernel.NEAREST, rows)[..., 0].astype(np.int32)
            fine = resample(near[..., None], width, rows=rows)[..., 0]
            cast = np.nonzero(owners == -2)
            owners[cast], fine[cast], _ = self._cast(sight.eye, rays[cast])
            radiance[rows] = self._colours(sight.eye, rays, owners, fine)
            is_lost = (owners[cast] < 0) & (sight.near[sphere.pixels(rays[cast], len(near))] > 0)
            lost = tuple(axis[is_lost] for axis in cast)
            radiance[rows][lost] = look(sight.radiance, rays[lost][None])[0]
        return radiance

    def is_clear(self, start: np.ndarray, end: np.ndarray) -> bool:
        """Whether one can go straight from `start` to `end` without touching anything."""
        length = np.linalg.norm(end - start)
        vertices = np.concatenate([mesh[0] for mesh in self._meshes])
        heading = (end - start) / length
        along = ((vertices - start) @ heading).clip(0, length)
        gaps = np.linalg.norm(vertices - start - along[:, None] * heading, axis=1)
        # The first position may be close to a wall.
        margin = min(CLEARANCE, 0.5 / self.layers[0].sight.near.max())
        return bool(
            gaps.min() > margin and self._cast(start, heading[None])[1][0] * (length + margin) < 1
        )

    def _consistent(self, points: np.ndarray) -> np.ndarray:
        """A point is false if another position saw through the spot where it lies."""
        good = np.ones(len(points), bool)
        for layer in self.layers:
            offsets = points - layer.sight.eye
            good &= (
                layer.nearest[sphere.pixels(offsets, len(self.rays))]
                * np.linalg.norm(offsets, axis=1)
                > 0.95
            )
        return good

    def fuse(self, sight: Sight, holes: np.ndarray) -> None:
        """Take in a sight whose holes have been filled. The rest of it is known already."""
        sky = holes & (sight.near == 0)
        if sky.any():
            self._paint_sky(sight.radiance, sky)
            self.sky_known = self.sky_known | sky
        added = holes & ~sky
        added[added] = self._consistent(sight.eye + self.rays[added] / sight.near[added, None])
        if not added.any():
            return
        # A rim goes on in its plane, just behind the neighbours, so that the patch leaves no crack.
        sources = closest(added)[1]
        here, there = (
            np.einsum("...c,...c", sight.normals[sources], rays)
            for rays in (self.rays, self.rays[sources])
        )
        onwards = np.where(added, 1, 0.999 * (here / np.minimum(there, -1e-3)).clip(0.9, 1.1))
        sheet = triangulate(sight.near[sources] * onwards, grown(added, 2))
        self._enter(sight.eye, sheet)
        self.layers.append(Layer(sight, added, sheet, sight.radiance[sources]))
