"""Lists every light of an HDRI, so that each can be taken out, changed, or made a real lamp."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..errors import PanFusionError
from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.resize import Kernel, resample, shrunk
from .features import ROWS
from .hints import NO_HINTS, Hints
from .kinds import Kind, Kinds

MAX_LIGHTS = 24
LEAST_SHARE = 0.002  # of all the light
BRIGHTEST = 0.04  # the share of the sphere that counts as lights where nothing stands out more
# Degrees. A light takes the least of these radii that holds it; a long window becomes several.
NARROW_REACHES = (4.0, 11.0)
GATHER = 24.0
GLARING = (
    50.0  # times its surroundings: so bright a pixel is a light of its own, as in a bright sky
)
BROAD_REACH = 30.0  # a little more than is gathered, so that nothing falls between two


@dataclass(frozen=True)
class ListedLight:
    """Angles are in degrees."""

    kind: Kind
    direction: list[float]  # towards its middle
    width: float  # those of an even rectangle that is as spread out
    height: float
    colour: list[float]  # linear Rec.709, with 1 as the greatest
    power: float  # times the colour: its radiance above its floor, times its solid angle
    share: float  # of all the panorama's light
    reach: float  # how far from its middle it takes that radiance
    floor: list[float]  # the list's or, for a small light, the glow around it if that is brighter


class _Cone(NamedTuple):
    direction: np.ndarray
    reach: float


def _owners(rays: np.ndarray, cones: Sequence[_Cone]) -> np.ndarray:
    """For each of (n, 3) rays, the cone that it belongs to, or -1.

    Where cones overlap, that is the narrower one, and then the nearer.
    """
    owners = np.full(len(rays), -1)
    ranks = np.full(len(rays), np.inf)
    for index, cone in enumerate(cones):
        cosines = rays @ cone.direction
        wins = (cosines > np.cos(np.radians(cone.reach))) & (cone.reach - cosines < ranks)
        owners[wins] = index
        ranks[wins] = cone.reach - cosines[wins]
    return owners


class _Layer(NamedTuple):
    owners: np.ndarray  # for each pixel, the index of a light, or -1
    excess: np.ndarray  # (n, 3): the radiance that belongs to that light


def _layers(
    rays: np.ndarray, pixels: np.ndarray, cones: Sequence[_Cone], floors: np.ndarray
) -> list[_Layer]:
    """The small lights, and then the broad ones, which go on beneath them."""
    layers = []
    for is_broad in (False, True):
        indices = [i for i, cone in enumerate(cones) if (cone.reach == BROAD_REACH) == is_broad]
        owners = np.array([*indices, -1])[_owners(rays, [cones[index] for index in indices])]
        excess = (pixels - floors[owners]).clip(0) * (owners >= 0)[:, None]
        layers.append(_Layer(owners, excess))
        pixels = pixels - excess
    return layers


def _check(radiance: np.ndarray) -> None:
    if radiance.dtype != np.float32 or radiance.shape[1:] != (2 * len(radiance), 3):
        raise PanFusionError(
            f"expected an H x 2H x 3 array of float32, not {radiance.dtype} of shape {radiance.shape}"
        )


@dataclass(frozen=True)
class LightList:
    floor: float  # the radiance above which the lights lie
    lights: list[ListedLight]  # the strongest first

    def take_out(self, radiance: np.ndarray, chosen: Collection[int] | None = None) -> np.ndarray:
        """A copy of the HDRI without these lights, by their places in the list, or without all."""
        _check(radiance)
        indices = range(len(self.lights)) if chosen is None else list(chosen)
        for index in indices:
            if index not in range(len(self.lights)):
                raise PanFusionError(f"there is no light {index}: {len(self.lights)} are listed")
        rest = radiance.copy()
        if not indices:
            return rest
        cones = [_Cone(np.array(light.direction), light.reach) for light in self.lights]
        floors = np.array([light.floor for light in self.lights])
        for rows in sphere.bands(len(rest)):
            ys, xs = np.nonzero(rest[rows].max(-1) > self.floor)
            ys += rows.start
            pixels = rest[ys, xs].astype(float)
            for layer in _layers(sphere.directions_at(ys, xs, len(rest)), pixels, cones, floors):
                pixels = pixels - layer.excess * np.isin(layer.owners, indices)[:, None]
            rest[ys, xs] = pixels
        return rest


def _floor_of(cone: _Cone, small: np.ndarray, floor: float) -> np.ndarray:
    """Without a small light, its place must be as bright as what is around it."""
    if cone.reach == BROAD_REACH:
        return np.full(3, floor)
    rows = sphere.rows_near(cone.direction, np.radians(cone.reach + 1), ROWS)
    rays = sphere.directions(ROWS, rows)
    is_rim = _within(rays, cone.direction, cone.reach + 1) & ~_within(rays, *cone)
    return np.maximum(np.median(small[rows][is_rim], 0).astype(float).round(4), floor)


def _floor(small: np.ndarray) -> float:
    brightness = small[::2, ::2].max(-1)
    areas = np.broadcast_to(sphere.solid_angles(len(brightness)), brightness.shape)
    order = np.argsort(brightness, axis=None)
    covered = areas.ravel()[order].cumsum() / (4 * np.pi)
    median, bright = brightness.ravel()[order[np.searchsorted(covered, [0.5, 1 - BRIGHTEST])]]
    return float(min(4 * median, bright))


def _middle(rays: np.ndarray, weights: np.ndarray) -> np.ndarray:
    total = weights @ rays
    return total / np.linalg.norm(total)


def _within(rays: np.ndarray, direction: np.ndarray, degrees: float) -> np.ndarray:
    return rays @ direction > np.cos(np.radians(degrees))


def _narrow_cone(
    rays: np.ndarray, weights: np.ndarray, peak: np.ndarray, least: float
) -> _Cone | None:
    """Around the brightest pixel, if there is little light just outside it."""
    for reach in NARROW_REACHES:
        middle = peak
        for _ in range(3):
            middle = _middle(rays, weights * _within(rays, middle, reach))
        inside = weights @ _within(rays, middle, reach)
        if inside > max(least, 0.65 * (weights @ _within(rays, middle, 2 * reach))):
            return _Cone(middle, reach)
    return None


def _cones(
    rays: np.ndarray, weights: np.ndarray, radiances: np.ndarray, least: float
) -> list[_Cone]:
    """Again and again, the place with the most light left."""
    places = sphere.evenly(400).astype(np.float32)
    nearness = (places @ rays.T - np.float32(np.cos(np.radians(GATHER)))).clip(0)
    left = weights.copy()
    cones: list[_Cone] = []
    while len(cones) < MAX_LIGHTS and left.any():
        gathered = left * (nearness[(nearness @ left).argmax()] > 0)
        if gathered.sum() <= least:
            break
        peak = (radiances * (gathered > 0)).argmax()
        narrow = _narrow_cone(rays, left, rays[peak], 0.2 * gathered.sum())
        if radiances[peak] > GLARING * radiances[gathered > 0].mean():
            narrow = _Cone(rays[peak], NARROW_REACHES[0])
        if narrow is None:
            cones.append(_Cone(_middle(rays, gathered), BROAD_REACH))
            left -= gathered
        else:
            cones.append(narrow)
            left[_within(rays, *narrow)] = 0
    return cones


def _settled(
    rays: np.ndarray, weights: np.ndarray, cones: list[_Cone], least: float
) -> list[_Cone]:
    """Each moved to the middle of the light that belongs to it. Those left with little are dropped."""
    for _ in range(2):
        owners = _owners(rays, cones)
        own = [weights * (owners == index) for index in range(len(cones))]
        cones = [
            _Cone(_middle(rays, share).astype(float).round(4), cone.reach)
            for cone, share in zip(cones, own, strict=True)
            if share.sum() > least
        ]
    return cones


def _extents(rays: np.ndarray, weights: np.ndarray, middle: np.ndarray) -> list[float]:
    """The width and the height."""
    yaw = np.degrees(-np.arctan2(middle[1], middle[0]))
    across = sphere.axes(yaw, np.degrees(np.arcsin(middle[2].clip(-1, 1))))[1:]
    variances = np.average((rays @ across.T) ** 2, axis=0, weights=weights)
    return np.degrees(np.sqrt(12 * variances + (np.pi / ROWS) ** 2)).round(1).tolist()


def list_lights(radiance: np.ndarray, hints: Hints = NO_HINTS) -> LightList:
    """Of any (H, 2H, 3) HDRI."""
    _check(radiance)
    small = resample(shrunk(radiance, 2 * ROWS), 2 * ROWS, Kernel.BOX)
    total = float(sphere.flux(small) @ LUMA)
    if not np.isfinite(total):
        raise PanFusionError("the HDRI holds NaN or infinite light")
    floor = _floor(small)
    ys, xs = np.nonzero(small.max(-1) > floor)
    rays = sphere.directions_at(ys, xs, ROWS).astype(np.float32)
    areas = sphere.solid_angles(ROWS)[ys].astype(np.float32)
    above = (small[ys, xs] - floor).clip(0) @ LUMA
    weights = above * areas[:, 0]
    least = LEAST_SHARE * total
    cones = _settled(rays, weights, _cones(rays, weights, above, least), least)
    if not cones:
        return LightList(floor, [])

    floors = np.array([_floor_of(cone, small, floor) for cone in cones])
    layers = _layers(rays, small[ys, xs], cones, floors)
    fluxes = [
        areas * sum(layer.excess * (layer.owners == index)[:, None] for layer in layers)
        for index in range(len(cones))
    ]
    shares = np.array([flux.sum(0) @ LUMA for flux in fluxes]) / total
    kinds = Kinds(small, hints)
    lights = []
    for index in np.argsort(-shares)[: np.count_nonzero(shares)]:
        cone = cones[index]
        own = fluxes[index] @ LUMA
        flux = fluxes[index].sum(0)
        share = float(shares[index])
        width, height = _extents(rays, own, cone.direction)
        lights.append(
            ListedLight(
                kind=kinds.next(rays, own, share, is_point=cone.reach == NARROW_REACHES[0]),
                direction=cone.direction.tolist(),
                width=width,
                height=height,
                colour=(flux / flux.max()).round(3).tolist(),
                power=float(f"{flux.max():.4g}"),
                share=round(share, 3),
                reach=cone.reach,
                floor=floors[index].tolist(),
            )
        )
    return LightList(floor, lights)
