"""Quick renders of rooms and landscapes in true HDR, for the range network.

Real HDRIs are too few to learn from alone: a network comes to know each by sight. These are crude,
but there is no end of them, and their surfaces and glare are as bright as their lights make them.
They borrow fine detail from real ones.
"""

import numpy as np
import torch
import torch.nn.functional as F

from ..hdr.network import ROWS
from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.warp import look

Rng = np.random.Generator

_COARSE = 16  # rows, at which light bounces
_RAYS = sphere.directions(ROWS).astype(np.float32)
_AREAS = sphere.solid_angles(ROWS).astype(np.float32)[..., None]
_UP = _RAYS[..., 2:]


def _scaled(pixels: np.ndarray, rows: int) -> np.ndarray:
    source = torch.from_numpy(pixels.astype(np.float32)).permute(2, 0, 1)[None]
    mode = "area" if rows < len(pixels) else "bilinear"
    return F.interpolate(source, (rows, 2 * rows), mode=mode)[0].permute(1, 2, 0).numpy()


def _between(rng: Rng, low: float, high: float) -> np.float32:
    return np.float32(np.exp(rng.uniform(np.log(low), np.log(high))))


def _noise(rng: Rng, rows: int, roughness: float = 0.6) -> np.ndarray:
    """Fractal noise of about unit deviation, whose coarsest octave has this many rows: (ROWS, 2 *
    ROWS, 1).
    """
    total = rng.standard_normal((rows, 2 * rows, 1), np.float32)
    for octave in range(1, int(np.log2(ROWS // rows)) + 1):
        total = _scaled(total, 2 * len(total))
        total = total + roughness**octave * rng.standard_normal(total.shape, np.float32)
    return total


def _colour(rng: Rng, spread: float, warmth: float = 0) -> np.ndarray:
    colour = np.exp(rng.normal(0, spread, 3) * (1, 0.4, 1) + np.array([0.5, 0, -0.8]) * warmth)
    return (colour / (colour @ LUMA)).astype(np.float32)


def _direction(rng: Rng, low: float, high: float) -> np.ndarray:
    return sphere.axes(rng.uniform(0, 360), rng.uniform(low, high))[0].astype(np.float32)


def _disc(direction: np.ndarray, degrees: float | np.floating) -> np.ndarray:
    """A round source whose flux is 1."""
    disc = (_RAYS @ direction > np.cos(np.radians(max(float(degrees), 0.55))))[..., None].astype(
        np.float32
    )
    return disc / (disc * _AREAS).sum()


def detail(radiance: np.ndarray) -> np.ndarray:
    """The fine texture of a real HDRI, in log units."""
    logs = np.log(radiance.clip(0.01, 0.7))
    return logs - _scaled(_scaled(logs, 16), ROWS)


def _bounce(
    points: np.ndarray, normals: np.ndarray, albedo: np.ndarray, emitted: np.ndarray
) -> np.ndarray:
    """The mean radiance that arrives at each surface of a convex room, by radiosity."""
    points, normals, albedo, emitted = (
        _scaled(x, _COARSE).reshape(-1, 3) for x in (points, normals, albedo, emitted)
    )
    offsets = (points * normals).sum(1)
    areas = (
        sphere.solid_angles(_COARSE).repeat(2 * _COARSE)
        * np.linalg.norm(points, axis=1) ** 3
        / np.abs(offsets)
    )
    ahead = (normals @ points.T - offsets[:, None]).clip(0) + 0.05
    squares = (points**2).sum(1)
    factors = (
        ahead * ahead.T * areas / (squares + squares[:, None] - 2 * points @ points.T + 0.7) ** 2
    )
    factors /= factors.sum(1, keepdims=True)
    arriving = factors @ emitted
    for _ in range(6):
        arriving = factors @ (emitted + albedo * arriving)
    return _scaled(arriving.reshape(_COARSE, -1, 3), ROWS)


def room(rng: Rng, textures: list[np.ndarray]) -> np.ndarray:
    size = _between(rng, 2, 9)
    low = np.array([*(-size * rng.uniform(0.4, 1.4, 2)), -1.5], np.float32)
    high = np.array([*(size * rng.uniform(0.4, 1.4, 2)), _between(rng, 0.9, 5)], np.float32)
    reach = np.maximum(low / _RAYS, high / _RAYS)
    axis = reach.argmin(-1)
    points = _RAYS * reach.min(-1, keepdims=True)
    normals = -np.sign(_RAYS) * np.eye(3, dtype=np.float32)[axis]
    face = 2 * axis + (normals.sum(-1) < 0)  # 4 is the floor and 5 the ceiling

    shade = _between(rng, 0.015, 0.2) if rng.random() < 0.3 else rng.uniform(0.25, 0.85)
    paints = np.stack(
        [_colour(rng, 0.15, rng.uniform(0, 0.5)) * shade * rng.lognormal(0, 0.3) for _ in range(6)]
    )
    paints[4] = _colour(rng, 0.2, rng.uniform(0, 0.7)) * _between(rng, 0.08, 0.7)
    if rng.random() < (0.7 if shade < 0.1 else 0.2):  # a white backdrop, as in a studio
        paints[[rng.integers(4), 4][: rng.integers(1, 3)]] = 0.8
    things = (_noise(rng, 8) > rng.uniform(0, 1.5) + 3 * np.abs(_UP + 0.15)) * _noise(rng, 16)
    albedo = (
        paints[face] * np.exp(textures[0] * rng.uniform(0.3, 1.2) + things - np.abs(things) / 2)
    ).clip(0, 0.88)

    def panels(where: int, count: int, sizes: np.ndarray) -> np.ndarray:
        """A row of rectangles on one face of the room."""
        across = [index for index in range(3) if index != where // 2]
        span = (high - low)[across]
        pitch = sizes[0] * rng.uniform(1.3, 3.5)
        start = low[across] + span * (rng.uniform(0, 0.6), rng.uniform(0.05, 0.45))
        u = points[..., across[0]] - start[0]
        v = points[..., across[1]] - start[1]
        inside = (face == where) & (u > 0) & (u < count * pitch) & (u % pitch < sizes[0]) & (v > 0)
        return (inside & ((v % (span[1] / 3) if where == 5 else v) < sizes[1]))[..., None]

    emitted = np.zeros_like(points)
    daylit = rng.random() < 0.65
    if daylit:
        outside = _colour(rng, 0.08, rng.uniform(-0.4, 0.1)) * np.exp(
            textures[1] * rng.uniform(0, 1.5)
        )
        outside *= np.where(
            0.15 * _noise(rng, 8) + rng.uniform(0, 0.3) < _UP, 1, _between(rng, 0.1, 0.7)
        )
        frames = (np.sin(points * rng.uniform(3, 9)) < rng.uniform(0.9, 1)).all(-1, keepdims=True)
        for _ in range(rng.integers(1, 4)):
            where = int(rng.integers(4)) if rng.random() < 0.88 else 5
            glass = panels(where, int(rng.integers(1, 6)), rng.uniform(0.6, 2.6, 2)) & frames
            emitted = np.where(glass, outside * rng.lognormal(0, 0.5), emitted)
        if rng.random() < 0.3:  # the sun on the floor
            emitted += (
                panels(4, 2, rng.uniform(0.4, 1.5, 2)) * frames * albedo * _between(rng, 0.5, 4)
            )
    if not emitted.any() or rng.random() < 0.4:
        flux = ((emitted * _AREAS).sum() / 3 or 1) * _between(rng, 0.1, 3)
        lamps = np.zeros_like(_UP)
        kind = rng.random()
        if kind < 0.35:
            lamps += panels(5, 12, np.array([_between(rng, 0.1, 1.3), _between(rng, 0.08, 0.6)]))
        for _ in range(0 if lamps.any() else rng.integers(1, 4 if kind > 0.75 else 9)):
            lamps += (
                _disc(
                    _direction(rng, 0, 60), _between(rng, *((3, 18) if kind > 0.75 else (0.5, 3)))
                )
                * rng.lognormal()
            )
        lamps *= flux / (lamps * _AREAS).sum()
        if kind < 0.75:  # a bare lamp lights what is behind it
            lamps += (
                _scaled(_scaled(lamps, int(rng.choice([8, 16, 32]))), ROWS)
                * albedo.mean(-1, keepdims=True)
                * 0.2
            )
        emitted += lamps * _colour(rng, 0.15, rng.uniform(-0.1, 1))
    lit = (
        albedo
        * _bounce(points, normals, albedo, emitted)
        * np.exp(_noise(rng, 4, 0.5) * rng.uniform(0.1, 0.5))
    )
    return emitted + lit


def _sky(rng: Rng, sun: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sky without the sun's disc, and the flux of that disc."""
    angle = np.arccos((_RAYS @ sun).clip(-1, 1))[..., None]
    low = np.exp(-_UP.clip(0) * rng.uniform(3, 7))
    warmth = np.exp(-max(sun[2], 0) * 6) * 1.3
    haze = _between(rng, 0.3, 2.5)
    aureole = (
        haze
        * (2.5 * np.exp(-angle / 0.45) + 9 * np.exp(-angle / rng.uniform(0.06, 0.16)))
        * (1 + low)
    )
    sky = (
        _colour(rng, 0.08, rng.uniform(-1.1, -0.5)) * (1 + rng.uniform(0.5, 2.5) * low) + low * haze
    )
    sky = sky + aureole * _colour(rng, 0.05, warmth)
    flux = (
        _between(rng, 28, 95)
        * np.exp(-0.04 * (1 + haze) / max(sun[2], 0.01))
        * _colour(rng, 0.05, warmth + 0.1)
    )
    # Behind a veil: it glares as before, and only the dull ground shows that it is weak.
    if rng.random() < 0.25:
        flux *= _between(rng, 0.005, 0.3)
    if (cover := rng.choice([0, 0, rng.uniform(0.1, 0.8), rng.uniform(0.5, 1.6)])) > 0:
        deck = (_RAYS * (1, 1, 0) / (_UP.clip(0) + 0.2) + (0, 0, 2.5)).astype(np.float32)
        density = (
            look(_noise(rng, 16), deck @ sphere.axes(0, 90).astype(np.float32)) + 4 * cover - 2
        )
        thick = density.clip(0, 1)
        shine = 1 + aureole * np.exp(-density.clip(0) / 1.3) * 0.7 + _UP.clip(0) * (cover > 1)
        cloud = (
            _colour(rng, 0.04, warmth / 2 - 0.1)
            * rng.uniform(2, 4)
            * shine
            * np.exp(-density.clip(0) * 0.15)
        )
        sky = sky + (cloud - sky) * thick
        flux *= np.exp(-3 * (density.clip(0) * _disc(sun, 1) * _AREAS).sum())
    return sky.astype(np.float32), flux.astype(np.float32)


def landscape(rng: Rng, textures: list[np.ndarray]) -> np.ndarray:
    sun = _direction(rng, -3, 20 if rng.random() < 0.3 else 70)
    kind = rng.random()
    sky, flux = _sky(rng, sun)
    if kind < 0.3:  # under trees or cliffs
        covered = _noise(rng, 4, rng.uniform(0.6, 1.05)) + rng.uniform(1, 5) * (
            _UP - 0.7
        ) < rng.uniform(-1, 2)
    else:
        skyline = (
            _noise(rng, 4)[ROWS // 2] if kind < 0.75 else np.sign(_noise(rng, 8, 0.2)[ROWS // 2])
        )
        covered = (
            _between(rng, 0.02, 0.45)
            * (1 + 0.6 * skyline + (0.15 if kind < 0.75 else 0) * _noise(rng, 32))
            > _UP
        )
    covered |= _UP < 0
    ground = _UP < -0.04
    disc = _disc(sun, rng.uniform(0.3, 0.9))
    sunny = (disc * ~covered * _AREAS).sum()
    lights = np.where(covered, 0, sky + disc * flux)

    normals = np.where(ground, (0, 0, 1), _RAYS * (-0.9, -0.9, 0) + (0, 0, 0.35)).astype(np.float32)
    diffuse = (np.where(covered, 0, sky) * _AREAS * _UP).sum((0, 1)) * np.where(
        ground, 1, rng.uniform(0.4, 0.9)
    )
    shadow = _noise(rng, 4, 0.8) > (rng.uniform(-3, 0) if sunny else rng.uniform(0.3, 2.5)) + (
        1 if kind < 0.3 else 0
    )
    arriving = (diffuse + flux * (normals @ sun).clip(0)[..., None] * shadow) / np.pi
    if rng.random() < 0.25:  # night, with lamps
        strength = _between(rng, 2, 100)
        near = _between(rng, 0.1, 1)
        lamps = np.zeros_like(sky)
        for _ in range(rng.choice([0, 1, 4, 10])):
            direction = _direction(rng, 2, 35)
            colour = _colour(rng, 0.2, rng.uniform(0, 1.2)) * rng.lognormal()
            lamps += _disc(direction, _between(rng, 0.5, 1.3)) * colour * (direction[2] + 0.1)
            pool = np.exp((_RAYS @ (direction * (1, 1, -0.3)).astype(np.float32) - 1) * 3)[
                ..., None
            ]
            arriving = (
                arriving
                + strength * colour * direction[2] * (0.1 * direction[2] + 0.3 * pool) * near
            )
        town = (np.abs(_UP - 0.02) < _between(rng, 0.02, 0.15)) * (
            _noise(rng, 2) > rng.uniform(-1, 1.5)
        )
        windows = np.exp(rng.uniform(0.8, 1.8) * _noise(rng, 32, 1.1) - rng.uniform(2, 5)).clip(
            max=300
        )
        lamps += town * windows * _colour(rng, 0.2, rng.uniform(0, 1))
        lights = lights * _between(rng, 0.03, 0.6) + strength * lamps
    floor = 0.8 if rng.random() < 0.07 else _between(rng, 0.07, 0.33)  # snow
    walls = _between(rng, 0.025, 0.2) if kind < 0.75 else _between(rng, 0.15, 0.6)
    green = np.array([0.9, 1.1, 0.4], np.float32)
    colours = (
        _colour(rng, 0.1, rng.uniform(0, 0.6)) * green ** (rng.random() < 0.45) for _ in range(2)
    )
    albedo = np.where(ground, floor * next(colours) ** int(floor < 0.8), walls * next(colours))
    return (
        lights
        + covered * (albedo * np.exp(textures[0] * rng.uniform(0.5, 1.3))).clip(0, 0.9) * arriving
    )


def sketch(rng: Rng, details: list[np.ndarray]) -> np.ndarray:
    """A room or a landscape, through a lens that scatters about a hundredth of the light."""
    textures = [
        np.roll(details[index], rng.integers(2 * ROWS), 1)
        for index in rng.integers(len(details), size=2)
    ]
    if rng.random() >= 0.85:  # small models paint no texture
        textures[0] = np.zeros_like(textures[0])
    radiance = torch.from_numpy(
        (room if rng.random() < 0.5 else landscape)(rng, textures).astype(np.float32)
    )
    y, x = (torch.fft.fftfreq(2 * ROWS) * 2 * ROWS).expand(2, -1)
    halo = (1 + x**2 + y[:, None] ** 2) ** -rng.uniform(1.2, 1.7)
    kernel = torch.fft.rfft2(halo / halo.sum() * float(_between(rng, 0.01, 0.1)))[..., None]
    glare = torch.fft.irfft2(
        torch.fft.rfft2(radiance, (2 * ROWS,) * 2, (0, 1)) * kernel, dim=(0, 1)
    )[:ROWS]
    return (radiance + glare.clamp(min=0)).numpy()
