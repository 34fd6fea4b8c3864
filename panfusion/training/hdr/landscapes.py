"""Sketches of places outdoors."""

from typing import NamedTuple

import numpy as np

from ...hdr.features import ROWS
from ...hdr.hints import Hints, Time, Weather
from ...imaging import sphere
from ...imaging.color import LUMA
from ...imaging.warp import look
from .scene import AREAS, RAYS, UP, Label, Rng, Scene, around_sun, between
from .sketching import angles_from, colour, direction, disc, noise, scaled, texture, through_lens

GREEN = np.array([0.9, 1.1, 0.4], np.float32)
# Where each pixel's ray meets a flat layer of cloud, as a direction in which to look up noise.
_DECK = ((RAYS * (1, 1, 0) / (UP.clip(0) + 0.2) + (0, 0, 2.5)) @ sphere.axes(0, 90)).astype(
    np.float32
)
_GROUND = UP < -0.04


class Sky(NamedTuple):
    radiance: np.ndarray  # without the sun's disc
    sun_flux: np.ndarray
    is_overcast: bool = False


def _flux(radiance: np.ndarray) -> float:
    return float(sphere.flux(radiance) @ LUMA)


def _real_sky(rng: Rng, sun: np.ndarray) -> Sky:
    angles = angles_from(sun)
    low = np.exp(-UP.clip(0) * rng.uniform(3, 7))
    warmth = np.exp(-max(sun[2], 0) * 6) * 1.3
    haze = between(rng, 0.3, 2.5)
    aureole = 3.5 * np.exp(-angles / 0.45) + 14 * np.exp(-angles / rng.uniform(0.05, 0.15))
    aureole *= haze * (1 + low)
    blue = colour(rng, 0.08, rng.uniform(-1.1, -0.5))
    sky = (
        blue * (1 + rng.uniform(0.5, 2.5) * low) + low * haze + aureole * colour(rng, 0.05, warmth)
    )
    flux = between(rng, 27, 92) * np.exp(-0.04 * (1 + haze) / max(sun[2], 0.01))
    flux *= colour(rng, 0.04, warmth + 0.1)
    # Behind a veil it glares as before, and only the dull ground shows that it is weak.
    if rng.random() < 0.15:
        flux *= between(rng, 0.003, 0.3)
    cover = rng.choice([0, 0, rng.uniform(0.1, 0.7), rng.uniform(0.1, 0.8), rng.uniform(0.7, 1.8)])
    if cover:
        density = (look(noise(rng, 16), _DECK) + np.float32(4 * cover - 2)).clip(0)
        shine = 1 + aureole * np.exp(-density / 1.3) * 0.45 + UP.clip(0) * (cover > 1)
        white = colour(rng, 0.04, warmth / 2 - 0.1) * between(rng, 2, 7)
        cloud = white * (shine * np.exp(-density * 0.15))
        sky = sky + (cloud - sky) * density.clip(0, 1)
        flux *= np.exp(-3 * (density * disc(sun, 1) * AREAS).sum())
    return Sky(sky.astype(np.float32), flux.astype(np.float32), cover > 1.1)


def _painted_sky(rng: Rng, sun: np.ndarray) -> Sky:
    """As illustrators and diffusion models make it: the sun is a round glow, no whiter than the
    clouds, and yet the day is meant to be sunny.
    """
    warmth = np.exp(-max(sun[2], 0) * 7) * 1.3
    zenith = colour(rng, 0.15, rng.uniform(-1.7, -0.5)) * between(rng, 0.3, 1)
    horizon = colour(rng, 0.08, warmth + rng.uniform(-0.6, 0))
    sky = zenith + (horizon - zenith) * np.exp(-UP.clip(0) * between(rng, 1.5, 8))
    flux = np.zeros(3, np.float32)
    if rng.random() < 0.8:
        angles = angles_from(sun)
        glow = np.exp(-((angles / between(rng, 0.05, 0.35)) ** rng.uniform(1, 2))) * between(
            rng, 0.4, 2
        )
        core = np.exp(-((angles / between(rng, 0.01, 0.1)) ** 4)) * between(rng, 0.1, 6)
        sky = sky + (glow + core) * colour(rng, 0.03, warmth + 0.1)
        flux = _flux(sky) * between(rng, 0.8, 1.8) * colour(rng, 0.03, warmth + 0.15)
    if rng.random() < 0.7:
        puffs = noise(rng, int(rng.choice([8, 16])), rng.uniform(0.2, 0.65))
        density = (puffs - rng.uniform(0.5, 1.8)) * between(rng, 1.5, 12)
        opacity = density.clip(0, 1) * (6 * angles_from(sun) - 1).clip(0, 1)
        shading = np.exp(rng.uniform(0, 0.2) * noise(rng, 16))
        cloud = colour(rng, 0.02, warmth / 2) * between(rng, 1.1, 5) * shading
        sky = sky + (cloud - sky) * opacity
    return Sky(sky.astype(np.float32), flux)


def _cover(rng: Rng, kind: str, sun: np.ndarray) -> np.ndarray:
    """A mask of all that is not sky."""
    if kind == "forest":  # or cliffs
        gaps = noise(rng, 4, rng.uniform(0.6, 1.05)) + rng.uniform(1, 5) * (UP - 0.7)
        if rng.random() < 0.4:  # the camera stands in a patch of sun
            gaps += 8 * np.exp(-angles_from(sun) / between(rng, 0.02, 0.1))
        return (gaps < rng.uniform(-1, 2)) | (UP < 0)
    if kind == "town":
        skyline = 1 + 0.6 * np.sign(noise(rng, 8, 0.2)[ROWS // 2])
    else:
        skyline = 1 + 0.6 * noise(rng, 4)[ROWS // 2] + 0.15 * noise(rng, 32)
    if rng.random() < 0.3:  # towers, or a few tall trees
        skyline = skyline + 4 * (noise(rng, 16, 0.4)[ROWS // 2] - rng.uniform(0.5, 1.5)).clip(0, 1)
    return (between(rng, 0.02, 0.45) * skyline).clip(0) > UP


def _albedo(rng: Rng, kind: str, grain: np.ndarray) -> np.ndarray:
    def earth() -> np.ndarray:
        tint = colour(rng, 0.1, rng.uniform(0, 0.6))
        return tint * GREEN if rng.random() < 0.45 else tint

    is_snow = rng.random() < 0.1
    floor = np.array([0.8] * 3, np.float32) if is_snow else between(rng, 0.04, 0.33) * earth()
    walls = (between(rng, 0.12, 0.8) if kind == "town" else between(rng, 0.015, 0.2)) * earth()
    if rng.random() < 0.5:  # of two materials
        walls = np.where(
            noise(rng, 8) > rng.uniform(0, 1), between(rng, 0.03, 0.8) * earth(), walls
        )
    return (np.where(_GROUND, floor, walls) * np.exp(grain * rng.uniform(0.5, 1.3))).clip(0, 0.9)


class StreetLamps(NamedTuple):
    radiance: np.ndarray
    arriving: np.ndarray  # what they add to the light on each surface


def _street_lamps(rng: Rng) -> StreetLamps:
    highest = between(rng, 6, 45)
    near = between(rng, 0.06, 0.8)
    warmth = rng.uniform(0, 1.6)
    beside = between(rng, 0.3, 20)  # how brightly each lights the wall that it hangs on
    radiance = np.zeros_like(RAYS)
    arriving = np.zeros_like(RAYS)
    for _ in range(rng.choice([0, 1, 2, 4, 8, 14])):
        place = direction(rng, 1, highest)
        tint = colour(rng, 0.2, warmth) * rng.lognormal()
        radiance += disc(place, between(rng, 0.5, 1.3)) * (tint * (place[2] + 0.1))
        pool = np.exp((RAYS @ (place * np.array([1, 1, -0.3], np.float32)) - 1) * 3)[..., None]
        arriving += (0.1 * place[2] + 0.3 * pool + beside * pool**8) * (tint * place[2] * near)
    is_town = (np.abs(UP - 0.02) < between(rng, 0.02, 0.2)) & (noise(rng, 2) > rng.uniform(-1, 1.5))
    windows = np.exp(rng.uniform(0.8, 1.8) * noise(rng, 32, 1.1) - rng.uniform(2, 5)).clip(max=300)
    radiance += is_town * windows * colour(rng, 0.2, rng.uniform(0, 1))
    return StreetLamps(radiance, arriving)


def _lanterns(rng: Rng, covered: np.ndarray) -> np.ndarray:
    """Lamps that are lit by day: as white in a picture as the sun, but only a few times the sky."""
    radiance = np.zeros_like(RAYS)
    for _ in range(rng.integers(1, 5)):
        angles = angles_from(direction(rng, -8, 15)) / between(rng, 0.01, 0.04)
        profile = np.exp(-(angles**4)) + rng.uniform(0, 0.3) * np.exp(-angles / 2)
        radiance += (
            covered * profile * (colour(rng, 0.1, rng.uniform(0.3, 1)) * between(rng, 1, 12))
        )
    return radiance


def _hints(sun: np.ndarray, sun_share: float, sky: Sky, *, is_night: bool) -> Hints:
    time: Time = "day"
    if is_night:
        time = "night"
    elif sun[2] < 0.22:
        time = "sunset" if sun[2] > 0 else "dusk"
    weather: Weather | None = None
    if sun_share > 0.3:
        weather = "clear"
    elif sky.is_overcast and sun_share < 0.02:
        weather = "overcast"
    elif sky.sun_flux @ LUMA < 0.4 * _flux(sky.radiance):
        weather = "cloudy"
    return Hints(indoors=False, time=time, weather=weather)


def landscape(rng: Rng, details: list[np.ndarray]) -> Scene:
    is_night = rng.random() < 0.24
    is_painted = rng.random() < (0.15 if is_night else 0.28)
    sun = direction(rng, 5 if is_painted else -4, 20 if rng.random() < 0.3 else 75)
    sky = (_painted_sky if is_painted else _real_sky)(rng, sun)
    kind = rng.choice(
        ["forest", "country", "town"], p=(0.05, 0.65, 0.3) if is_painted else (0.28, 0.45, 0.27)
    )
    covered = _cover(rng, kind, sun)
    labels = np.where(covered, Label.SURFACE, Label.SKY).astype(np.uint8)[..., 0]
    if sun[2] > 0 and sky.sun_flux.any() and not sky.is_overcast:
        labels |= around_sun(sun)

    open_sky = sky.radiance * ~covered
    sun_disc = disc(sun, 0.5) * ~covered
    lights = open_sky + sun_disc * sky.sun_flux
    normals = np.where(
        _GROUND,
        np.array([0, 0, 1], np.float32),
        RAYS * np.array([-0.9, -0.9, 0], np.float32) + np.array([0, 0, 0.35], np.float32),
    )
    diffuse = sphere.flux(open_sky * UP).astype(np.float32) * np.where(
        _GROUND, 1, between(rng, 0.4, 0.9)
    )
    shade = rng.uniform(-3, 0) if sun_disc.any() else rng.uniform(0.3, 2.5)
    is_sunlit = noise(rng, 4, 0.8) > shade + (1 if kind == "forest" else 0)
    arriving = (diffuse + sky.sun_flux * ((normals @ sun).clip(0)[..., None] * is_sunlit)) / np.pi
    if is_painted:
        arriving *= between(rng, 0.12, 1.5)
    dimming = 1.0
    lamps = np.zeros_like(lights)
    if is_night:
        strength = between(rng, 1.5, 80)
        dimming = between(rng, 0.02, 1)
        street = _street_lamps(rng)
        arriving = arriving * between(rng, dimming, 1) + strength * street.arriving
        lamps = strength * street.radiance
        # Haze glows around lamps and over a town.
        lights += scaled(scaled(lamps, int(rng.choice([4, 8, 16]))), ROWS) * between(
            rng, 0.001, 0.08
        )
    elif rng.random() < 0.25:
        lamps = _lanterns(rng, covered) * (_flux(sky.radiance) / (4 * np.pi))
    surfaces = covered * _albedo(rng, kind, texture(rng, details)) * arriving
    if kind != "forest" and rng.random() < 0.15:  # water, with the sun's glitter
        glitter = np.exp(-angles_from(sun) / between(rng, 0.02, 0.1)) * (
            sky.sun_flux * between(rng, 0.1, 3)
        )
        mirrored = (open_sky * dimming + glitter * dimming + surfaces + lamps)[::-1]
        sheen = (0.1 + 0.8 * np.exp(4 * UP)) * np.exp(rng.uniform(0, 0.4) * noise(rng, 64))
        surfaces = np.where(UP < 0, mirrored * sheen + 0.2 * surfaces, surfaces)
    radiance = (lights * dimming + surfaces + lamps).astype(np.float32)
    is_lamp = lamps @ LUMA > np.maximum(0.7 * (radiance @ LUMA), 3 * np.median(radiance[::4, ::4]))
    labels[is_lamp] = Label.LAMP
    sun_share = _flux(sun_disc * sky.sun_flux) * dimming / _flux(radiance)
    return Scene(
        through_lens(radiance, rng), labels, _hints(sun, sun_share, sky, is_night=is_night)
    )
