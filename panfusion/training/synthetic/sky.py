"""Painted skies, in linear light at the exposure of an outdoor photograph."""

from dataclasses import dataclass

import numpy as np

from ...imaging import sphere
from ...imaging.color import LUMA
from .stage import Light
from .subject import Subject

# Zenith, horizon, the glow around the sun or moon, its light, and its range of elevations in
# degrees.
_PALETTES = {
    "day": ((0.07, 0.20, 0.58), (0.46, 0.62, 0.80), (0.45, 0.42, 0.34), (3.0, 2.8, 2.45), (22, 58)),
    "sunset": (
        (0.08, 0.11, 0.26),
        (0.66, 0.33, 0.20),
        (1.20, 0.42, 0.06),
        (3.6, 1.6, 0.5),
        (5, 12),
    ),
    "dusk": ((0.015, 0.03, 0.13), (0.12, 0.11, 0.26), (0.42, 0.14, 0.10), (0, 0, 0), (-7, -4)),
    "night": (
        (0.002, 0.004, 0.014),
        (0.010, 0.017, 0.040),
        (0.02, 0.03, 0.05),
        (0.07, 0.10, 0.17),
        (20, 55),
    ),
}
# Cloud cover, how much colour is left, brightness, and how far one sees in metres.
_WEATHERS = {
    "clear": (0.0, 1.0, 1.0, 2500),
    "cloudy": (0.48, 0.95, 1.0, 1800),
    "overcast": (1.2, 0.18, 0.9, 700),
    "storm": (0.9, 0.25, 0.3, 400),
    "fog": (0.0, 0.14, 0.95, 22),
}


@dataclass(frozen=True)
class Sky:
    pixels: np.ndarray
    sun: Light
    haze: np.ndarray
    visibility: float


def waves(
    rng: np.random.Generator, points: np.ndarray, wavelength: float, octaves: int = 4
) -> np.ndarray:
    """Smooth noise of about unit deviation over (..., 2) points."""
    scale = 2.0 ** np.arange(octaves).repeat(5)
    vectors = rng.normal(size=(2, len(scale))) * scale * 4 / wavelength
    phases = (points @ vectors + rng.uniform(0, 2 * np.pi, len(scale))).astype(np.float32)
    return np.sin(phases) @ (1 / scale) / 1.8


def paint_sky(rng: np.random.Generator, subject: Subject, height: int) -> Sky:
    *colors, elevations = _PALETTES[subject.time]
    zenith, horizon, glow, sunlight = (
        np.array(color) * rng.lognormal(0, 0.07, 3) for color in colors
    )
    cover, saturation, brightness, visibility = _WEATHERS[subject.weather]
    sunny = subject.weather in ("clear", "cloudy")
    elevation = np.radians(rng.uniform(*elevations))
    azimuth = rng.uniform(0, 2 * np.pi)
    sun = np.array(
        [
            np.cos(elevation) * np.cos(azimuth),
            np.cos(elevation) * np.sin(azimuth),
            np.sin(elevation),
        ]
    )

    rays = sphere.directions(height)
    up = np.maximum(rays[..., 2:], 0)
    angle = np.arccos(np.clip(rays @ sun, -1, 1))[..., None]
    low = np.exp(-up * (0.5 if subject.weather == "fog" else 3.5))
    halo = np.exp(-angle * 4) if subject.time in ("day", "night") else np.exp(-angle * 1.3) * low
    pixels = zenith + (horizon - zenith) * low + glow * halo
    if cover:
        deck = rays[..., :2] / (up + 0.25)
        density = waves(rng, deck, rng.uniform(1.8, 3.2))[..., None]
        mask = np.clip((density + 4 * cover - 2.15) * 1.6, 0, 1) * np.clip(up * 9, 0, 1)
        cloud = (0.55 * horizon + 0.65 * (horizon @ LUMA)) * np.clip(
            1 - 0.17 * density, 0.4, 1.15
        ) + glow * halo * 0.5
        pixels += (cloud - pixels) * mask
    if not sunny:
        grey = (pixels @ LUMA)[..., None] * (0.96, 1.0, 1.06)
        pixels = grey + (pixels - grey) * (saturation if subject.time == "day" else 0.6)
    pixels *= brightness
    haze = pixels[height // 2 - 2].mean(0)
    if sunny and sunlight.any():
        disc = np.exp(-((angle / (0.035 if subject.time == "night" else 0.06)) ** 2))
        pixels += disc * (sunlight / sunlight.max() + 0.3) * 5
        # A small model overlooks a bare disc, and learns where to put one from its glare.
        if not subject.indoors:
            pixels += (
                np.exp(-angle / 0.26)
                * sunlight
                / sunlight.max()
                * (0.3 if subject.time == "night" else 1.0)
            )
    return Sky(
        pixels,
        Light("SUN", sunlight if sunny else np.zeros_like(sunlight), direction=-sun, size=0.03),
        haze,
        visibility,
    )
