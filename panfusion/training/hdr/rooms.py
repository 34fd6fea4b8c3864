"""Sketches of rooms."""

from typing import NamedTuple

import numpy as np

from ...hdr.features import ROWS
from ...hdr.hints import Hints, Time
from ...imaging import sphere
from .scene import AREAS, RAYS, UP, Label, Rng, Scene, between
from .sketching import colour, direction, disc, noise, scaled, texture, through_lens

BOUNCE_ROWS = 16
# The faces of a box. The first four are its walls.
FLOOR = 4
CEILING = 5


class Box:
    """What the eye sees of a bare room: each map has a value for every pixel."""

    def __init__(self, rng: Rng) -> None:
        size = between(rng, 2, 9)
        height = between(rng, 0.9, 5)
        self.low = np.array([*(-size * rng.uniform(0.4, 1.4, 2)), -1.5], np.float32)
        self.high = np.array([*(size * rng.uniform(0.4, 1.4, 2)), height], np.float32)
        reach = np.maximum(self.low / RAYS, self.high / RAYS)
        axis = reach.argmin(-1)[..., None]
        self.points = RAYS * np.take_along_axis(reach, axis, -1)
        sides = np.take_along_axis(RAYS, axis, -1) > 0
        self.faces = (2 * axis + sides)[..., 0]
        inward = np.eye(3, dtype=np.float32).repeat(2, 0) * np.array([[1], [-1]] * 3, np.float32)
        self.normals = inward[self.faces]

    def panels(self, rng: Rng, face: int, count: int, sizes: np.ndarray) -> np.ndarray:
        """A mask of a row of rectangles on one face. On the ceiling there are three rows."""
        across = [index for index in range(3) if index != face // 2]
        span = (self.high - self.low)[across]
        pitch = sizes[0] * rng.uniform(1.15, 3.5)
        start = self.low[across] + span * (rng.uniform(0, 0.6), rng.uniform(0.03, 0.45))
        on_face = self.faces == face
        u, v = (self.points[on_face][:, across] - start).T
        inside = (u > 0) & (u < count * pitch) & (u % pitch < sizes[0]) & (v > 0)
        if face == CEILING:
            v = v % (span[1] / 3)
        on_face[on_face] = inside & (v < sizes[1])
        return on_face[..., None]

    def bounce(self, albedo: np.ndarray, emitted: np.ndarray) -> np.ndarray:
        """The mean radiance that arrives at each surface, by radiosity."""
        points, normals, albedo, emitted = (
            scaled(one, BOUNCE_ROWS).reshape(-1, 3)
            for one in (self.points, self.normals, albedo, emitted)
        )
        offsets = (points * normals).sum(1)
        squares = (points**2).sum(1)
        solid_angles = sphere.solid_angles(BOUNCE_ROWS).repeat(2 * BOUNCE_ROWS).astype(np.float32)
        areas = solid_angles * squares**1.5 / np.abs(offsets).clip(0.1)
        ahead = (normals @ points.T - offsets[:, None]).clip(0) + 0.05
        distances = squares + squares[:, None] - 2 * points @ points.T
        factors = ahead * ahead.T * areas / (distances + 0.7) ** 2
        factors /= factors.sum(1, keepdims=True)
        arriving = factors @ emitted
        for _ in range(6):
            arriving = factors @ (emitted + albedo * arriving)
        return scaled(arriving.reshape(BOUNCE_ROWS, -1, 3), ROWS)


class Emitters(NamedTuple):
    radiance: np.ndarray
    mask: np.ndarray


def _paints(rng: Rng, *, is_studio: bool) -> np.ndarray:
    """The albedo of each face."""
    shade = between(rng, 0.04, 0.25) if rng.random() < 0.3 else rng.uniform(0.25, 0.85)
    if is_studio:
        shade = between(rng, 0.002, 0.08)
    wall = colour(rng, rng.choice([0.05, 0.15, 0.5]), rng.uniform(0, 0.4)) * shade
    paints = np.stack([wall * colour(rng, 0.08) * rng.lognormal(0, 0.3) for _ in range(6)])
    if not is_studio or rng.random() < 0.4:
        paints[FLOOR] = colour(rng, 0.2, rng.uniform(0, 0.7)) * between(rng, 0.08, 0.7)
    if not is_studio and rng.random() < 0.35:
        paints[CEILING] = rng.choice([0.8, 0.8, 0.08])
    if rng.random() < (0.85 if is_studio else 0.15):  # a white backdrop
        paints[[rng.integers(4), FLOOR][: rng.choice([1, 2, 2])]] = 0.8
    return paints


def _albedo(rng: Rng, box: Box, paints: np.ndarray, grain: np.ndarray) -> np.ndarray:
    albedo = paints[box.faces]
    for _ in range(rng.integers(6)):  # doors, cupboards, screens and pictures: none is a window
        panel = box.panels(rng, int(rng.integers(4)), 1, rng.uniform(0.4, 2, 2))[..., 0]
        albedo[panel] = colour(rng, rng.choice([0.03, 0.5]), 0.1) * between(rng, 0.02, 1.2)
    is_furniture = noise(rng, 8) > rng.uniform(0, 1.5) + 3 * np.abs(UP + 0.15)
    furniture = is_furniture * noise(rng, 16)
    return (
        albedo * np.exp(grain * rng.uniform(0.3, 1.2) + furniture - np.abs(furniture) / 2)
    ).clip(0, 0.88)


def _view(rng: Rng, grain: np.ndarray) -> np.ndarray:
    """What lies outside: a sky of about 1, above land or buildings."""
    blue = rng.uniform(-1, 0.1) if rng.random() < 0.9 else rng.uniform(0, 0.8)
    haze = np.exp(-5 * UP.clip(0))
    sky = colour(rng, 0.05, blue) * (1 - haze) + colour(rng, 0.03, blue / 4) * haze
    green = np.array([0.8, 1.15, 0.4], np.float32) if rng.random() < 0.6 else 1
    land = (
        colour(rng, 0.1, 0.1)
        * green
        * between(rng, 0.05, 0.8)
        * np.exp(grain * rng.uniform(0, 1.5))
    )
    skyline = rng.uniform(0, 0.15) * noise(rng, 8) + rng.uniform(-0.05, 0.25)
    return np.where(skyline < UP, sky, land) * np.exp(rng.uniform(0, 0.6) * noise(rng, 2, 0.3))


def _windows(rng: Rng, box: Box, grain: np.ndarray) -> Emitters:
    view = _view(rng, grain)
    bars = np.sin(box.points * rng.uniform(3, 9)) > rng.uniform(0.9, 1.03)
    is_clear = ~(bars[..., :1] | bars[..., 1:2] | bars[..., 2:])
    if rng.random() < 0.15:  # a sheer curtain
        view = view.mean((0, 1)) * (
            1 + 0.3 * np.sin(40 * box.points[..., :2].sum(-1, keepdims=True))
        )
    gains = np.zeros_like(UP)
    for _ in range(rng.integers(1, 5)):
        face = int(rng.integers(4)) if rng.random() < 0.9 else CEILING
        glass = box.panels(rng, face, int(rng.integers(1, 5)), rng.uniform(0.6, 2.8, 2))
        gains[glass & is_clear] = rng.lognormal(0, 0.4)
    return Emitters(view * gains, gains > 0)


def _lamps(rng: Rng, box: Box, albedo: np.ndarray, kind: str) -> Emitters:
    """With a flux of about 1."""
    lamps = np.zeros_like(UP)
    if kind == "panels":
        sizes = np.array([between(rng, 0.1, 1.5), between(rng, 0.08, 0.8)])
        lamps += box.panels(rng, CEILING, 12, sizes)
    if kind == "tubes":
        sizes = np.array([between(rng, 0.6, 1.8), between(rng, 0.03, 0.15)])
        lamps += box.panels(rng, CEILING, int(rng.integers(1, 5)), sizes)
    if kind == "softboxes":
        for _ in range(rng.integers(1, 4)):
            lamps += disc(direction(rng, -5, 60), between(rng, 3, 24)) * rng.lognormal()
    if not lamps.any():
        size = between(rng, 0.5, 4)
        for _ in range(int(between(rng, 1, 20))):
            lamps += disc(direction(rng, 0, 70), size * rng.lognormal(0, 0.3)) * rng.lognormal()
    lamps /= (lamps * AREAS).sum()
    mask = lamps > 0
    if kind == "bulbs" and rng.random() < 0.4:  # in shades, which glow
        lamps += (scaled(scaled(lamps, 32), ROWS) > between(rng, 0.3, 3)) * between(rng, 0.05, 1)
    if kind != "softboxes":  # a bare lamp lights what is behind it
        glow = scaled(scaled(lamps, int(rng.choice([8, 16, 32]))), ROWS)
        lamps += glow * albedo[..., 1:2] * between(rng, 0.003, 0.3)
    warmth = rng.uniform(-0.15, 0.3 if kind == "softboxes" else 1.3)
    return Emitters(lamps * colour(rng, 0.1, warmth), mask)


def _spill(rng: Rng, box: Box, daylight: np.ndarray, albedo: np.ndarray) -> np.ndarray:
    """What is bright near a window, and yet is none: its reveal, a polished floor, the sun's
    patches.
    """
    spill = scaled(scaled(daylight, 32), ROWS) * albedo * between(rng, 0.03, 0.4)
    if rng.random() < 0.5:
        sheen = scaled(scaled(daylight * (UP > 0), int(rng.choice([16, 32]))), ROWS)[::-1]
        spill += sheen * (box.faces == FLOOR)[..., None] * between(rng, 0.01, 0.15)
    if rng.random() < 0.3:
        patches = box.panels(rng, FLOOR, 2, rng.uniform(0.4, 1.5, 2))
        spill += patches * albedo * between(rng, 0.5, 4)
    return spill


def room(rng: Rng, details: list[np.ndarray]) -> Scene:
    box = Box(rng)
    is_studio = rng.random() < 0.12
    albedo = _albedo(rng, box, _paints(rng, is_studio=is_studio), texture(rng, details))
    labels = np.full(UP.shape, Label.SURFACE, np.uint8)
    emitted = np.zeros_like(RAYS)
    if not is_studio and rng.random() < 0.68:
        windows = _windows(rng, box, texture(rng, details))
        emitted += np.where(
            windows.mask, windows.radiance, _spill(rng, box, windows.radiance, albedo)
        )
        labels[windows.mask] = Label.WINDOW
    daylight = (emitted * AREAS).sum() / 3
    if not daylight or rng.random() < 0.45:
        kind = rng.choice(["panels", "tubes", "bulbs", "softboxes"], p=(0.25, 0.17, 0.48, 0.1))
        lamps = _lamps(rng, box, albedo, "softboxes" if is_studio else kind)
        emitted += lamps.radiance * (daylight or 1) * between(rng, 0.05, 5)
        labels[lamps.mask] = Label.LAMP
    # A camera stands in the light, and much of what it sees lies in corners or behind things.
    arriving = box.bounce(albedo, emitted) * between(rng, 0.25 if is_studio else 0.45, 1)
    if not daylight:  # lamps mostly shine downwards
        arriving *= np.exp(-rng.uniform(0, 0.8) * UP)
    elif rng.random() < 0.15:  # a flash, or a painter, lifts the room to its view
        arriving += between(rng, 0.15, 1) * colour(rng, 0.03, rng.uniform(0, 0.3))
    shading = np.exp(noise(rng, 4, 0.5) * rng.uniform(0.05, 0.5))
    radiance = emitted + albedo * arriving * shading * (labels == Label.SURFACE)
    # A camera takes most of the colour out of the light.
    cast = arriving.mean((0, 1))
    radiance *= (cast.mean() / cast) ** np.float32(rng.uniform(0.3 if daylight else -0.1, 1))
    time: Time | None = "day"
    if not daylight:
        time = "night" if rng.random() < 0.5 else None
    hints = Hints(indoors=True, time=time)
    return Scene(through_lens(radiance, rng), labels[..., 0], hints)
