"""Sets the light's strength and colour, so that the picture is well exposed with the view settings
as they are.
"""

from dataclasses import dataclass

import numpy as np

from ..room import rays
from ..room.materials import Surface
from ..room.shot import OwnLamp, Shot
from . import LUMA, unit
from .lamps import Lamp
from .openings import Opening
from .survey import Survey, scatter

SATURATION = 0.45  # how much of its colour the sky's light keeps. A lawn's keeps none of its green
MAX_GAIN = 500  # where daylight would need more, the openings are mere cracks
LEAST_SHARE = 0.25  # of a well exposed picture's light, however bright the artist's own lamps are
VIEW = 3.5  # the usual gain of the view through a window
OUTDOORS = 1.3  # an exterior shot is exposed this much brighter
MAX_OWN_LAMPS = 24
# EEVEE's plain world casts no shadows, so it is kept a little dim, and one-sided
AMBIENT = 0.8
SLANT = 0.8

# The picture's median, and the colour of its light.
KEYS = {"day": 0.25, "sunset": 0.2, "dusk": 0.16, "night": 0.14}
SUNNY = np.array([1.0, 0.97, 0.92])
GREY = np.array([0.96, 0.99, 1.04])
SUNSET = np.array([1.0, 0.82, 0.66])
LAMPLIT = np.array([1.0, 0.78, 0.57])


@dataclass(frozen=True)
class Sky:
    """A result's `outside`."""

    time: str
    radiance: np.ndarray  # (H, 2H, 3), without the sun
    sun_direction: np.ndarray | None
    sun_power: np.ndarray  # its colour times its strength

    @property
    def is_dark(self) -> bool:
        return self.time in ("dusk", "night")

    @property
    def daylight_colour(self) -> np.ndarray:
        """What a room's light should look like under this sky."""
        if self.time == "sunset":
            return SUNSET
        return GREY if self.sun_direction is None else SUNNY

    @property
    def brightest_view(self) -> float:
        """The gain at which a window is overexposed, but only so far that its view can still be
        made out.
        """
        if self.is_dark:
            return 1.4 if self.time == "night" else VIEW
        middle = len(self.radiance) // 2
        horizon = self.radiance[middle - 1 : middle + 1] @ LUMA
        # A storm is painted dark, yet its windows are bright.
        return max(VIEW, 1 / max(float(horizon.mean()), 1e-3))

    def towards(self, directions: np.ndarray) -> np.ndarray:
        """What lights a room from these directions.

        The world's nodes do the same: see `controls._neutral`.
        """
        colour = self.radiance[rays.pixels(directions, len(self.radiance))]
        luminance = (colour @ LUMA)[:, None]
        is_green = colour[:, 1:2] > np.maximum(colour[:, :1], colour[:, 2:])
        return luminance + (colour - luminance) * np.where(is_green, 0, SATURATION)


@dataclass(frozen=True)
class Exposure:
    gain: np.ndarray  # of the world's light, for each channel
    view: float  # of what the camera sees of the world
    lamps: list[Lamp]  # with the portals
    ambient: np.ndarray  # the radiance of a plain world that stands for the bounced light in EEVEE
    # That world is brighter in this direction, by this share, so that shapes stay readable.
    slant: np.ndarray
    is_lamplit: bool = False  # and the world adds little


@dataclass(frozen=True)
class _Light:
    """The (n, 3) irradiance at the samples."""

    direct: np.ndarray
    bounced: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return self.direct + self.bounced


class Meter:
    def __init__(
        self, survey: Survey, surfaces: list[Surface], shot: Shot, eye: np.ndarray, metres: float
    ) -> None:
        self._survey = survey
        self._shot = shot
        self._albedo = np.array([surface.albedo for surface in surfaces])[survey.materials]
        emission = np.array([surface.emission for surface in surfaces])
        self._glow = emission[survey.materials]
        met = survey.tracer.mesh.materials[survey.hits.faces[survey.hits.landed]]
        own = survey.mean_over_rays(survey.landed_from, emission[met])
        for lamp in sorted(shot.lamps, key=lambda lamp: -lamp.power.max())[:MAX_OWN_LAMPS]:
            own = own + self._from_own(lamp, eye, metres)
        self._own = self._spread(own)

    def _from_own(self, lamp: OwnLamp, eye: np.ndarray, metres: float) -> np.ndarray:
        if lamp.kind == "SUN":
            return np.outer(self._survey.from_direction(-lamp.direction), lamp.power)
        falloff, away = self._survey.from_point((lamp.position - eye) * metres, 0.3)
        ahead = away @ lamp.direction
        intensity = (
            ahead.clip(0) / np.pi if lamp.kind == "AREA" else (ahead >= lamp.cone) / (4 * np.pi)
        )
        return np.outer(falloff * intensity, lamp.power * metres**2)

    def _from_lamp(self, lamp: Lamp) -> np.ndarray:
        falloff, away = self._survey.from_point(lamp.position, np.sqrt(lamp.width * lamp.height))
        intensity = (away @ lamp.normal).clip(0) / np.pi if lamp.kind == "AREA" else 1 / (4 * np.pi)
        return np.outer(falloff * intensity, lamp.power)

    def _from_sky(self, sky: Sky, which: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Along some of the rays that left."""
        escapes = self._survey.escapes
        radiance = sky.towards(escapes.directions[which]) * escapes.through[which, None]
        return self._survey.mean_over_rays(escapes.samples[which], radiance)

    def _spread(self, direct: np.ndarray) -> _Light:
        return _Light(direct, self._survey.bounced(direct, self._albedo, self._shot.bounces))

    def _daylight(self, sky: Sky) -> _Light:
        direct = self._from_sky(sky)
        if sky.sun_direction is not None:
            direct = direct + np.outer(
                self._survey.from_direction(sky.sun_direction), sky.sun_power
            )
        return self._spread(direct)

    def _picture(self, irradiance: np.ndarray) -> np.ndarray:
        """The luminance of the samples that the camera sees."""
        return (self._albedo * irradiance / np.pi)[: self._survey.seen] @ LUMA

    def _gain(
        self, light: np.ndarray, beside: np.ndarray, key: float, *, sky_is_dark: bool
    ) -> float:
        """What brings the picture's median to the key, when it has the light `beside` too."""
        added = self._picture(light) + 1e-12
        there = self._picture(beside) + self._glow[: self._survey.seen] @ LUMA
        # The pixels that show the sky all lie on one side of the median. If it fills the picture,
        # it is a backdrop.
        landed = self._survey.view.landed.mean()
        if landed < 0.7:
            rank = 0.5
        elif sky_is_dark:
            rank = 0.5 / landed
        else:
            rank = 1 - 0.5 / landed
        alone = np.quantile(key / added, rank)
        return float(max(np.quantile((key - there) / added, rank), LEAST_SHARE * alone))

    @property
    def own_stops(self) -> float:
        """How far above middle grey the artist's own lamps put the picture by themselves."""
        median = np.median(self._picture(self._own.total)) if self._survey.seen else 0
        return float(np.log2(max(median, 1e-9) * self._shot.exposure / 0.18))

    def _balance(self, light: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """A white balance that goes most of the way to the wanted colour, but leaves a red room
        red.
        """
        colour = np.log(light[: self._survey.seen] + 1e-12).mean(0)
        red, green, blue = 0.75 * (np.log(wanted) - colour)
        warmth = np.clip((red - blue) / 2, -0.2, 0.2)
        tint = np.exp([warmth, np.clip(green - (red + blue) / 2, -0.12, 0.04), -warmth])
        return tint / (tint @ LUMA)

    def is_too_dark(self, sky: Sky) -> bool:
        """Whether the room needs lamps."""
        return (
            sky.is_dark
            or np.median(self._picture(self._daylight(sky).total)) * MAX_GAIN < KEYS["day"]
        )

    def _portal(self, opening: Opening, sky: Sky) -> Lamp:
        """Its power is the sky's light that comes through.

        Cycles ignores that, and to EEVEE it is an area lamp.
        """
        directions = scatter(-opening.normal[None], 64, np.random.default_rng(0))[0]
        start = opening.corners(-0.25 * min(opening.width, opening.height))[np.arange(64) % 4]
        through = self._survey.tracer.reaches(start + 0.02 * opening.normal, directions, np.inf)
        radiance = (sky.towards(directions) * through[:, None]).mean(0)
        power = radiance * np.pi * opening.width * opening.height
        position = opening.centre + 0.01 * opening.normal
        return Lamp("PORTAL", position, opening.normal, opening.width, opening.height, power)

    def _unframed(self, openings: list[Opening]) -> np.ndarray:
        """Which of the rays that left did so through none of the openings."""
        escapes = self._survey.escapes
        starts = self._survey.points[escapes.samples]
        missed = [np.isinf(opening.distances(starts, escapes.directions)) for opening in openings]
        return np.all([np.ones(len(starts), bool), *missed], 0)

    def _ambient(self, irradiance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The radiance and the slant of a world that would give about this, if nothing were in its
        way.
        """
        irradiance = irradiance[: self._survey.seen]
        normals = self._survey.normals[: self._survey.seen]
        luminance = irradiance @ LUMA
        slant = SLANT * unit((luminance - luminance.mean()) @ normals)
        return AMBIENT * np.median(
            irradiance / (1 + 2 / 3 * normals @ slant)[:, None], 0
        ) / np.pi, slant

    def expose(
        self, sky: Sky, openings: list[Opening], lamps: list[Lamp], *, exterior: bool
    ) -> Exposure:
        survey = self._survey
        scale = 1 / self._shot.exposure
        if not survey.seen:
            return Exposure(
                np.full(3, scale), scale, [], sky.radiance.mean((0, 1)) * scale, np.zeros(3)
            )
        # A white room should look white, and a dark one dark.
        paleness = np.clip(
            (np.median(self._albedo[: survey.seen] @ LUMA) / 0.55) ** 0.4, 0.75, 1.15
        )
        key = KEYS[sky.time] * paleness * scale
        daylight = self._daylight(sky)
        if sky.is_dark:  # the lamps are the key light, and the night stays night
            tint = np.ones(3)
            share = 0.3 if exterior or sky.sun_direction is not None else 0.1
            strength = self._gain(daylight.total, 0 * daylight.total, share * key, sky_is_dark=True)
            strength = min(
                strength, (3 if sky.sun_direction is None and not exterior else 25) * scale
            )
        else:
            tint = self._balance(daylight.total, sky.daylight_colour)
            strength = self._gain(
                daylight.total * tint,
                self._own.total,
                key * (OUTDOORS if exterior else 1),
                sky_is_dark=False,
            )
            strength = min(strength, (8 if lamps else MAX_GAIN) * scale)
        gain = tint * strength

        bounced = daylight.bounced * gain + self._own.bounced
        if lamps:
            lamplight = self._spread(np.sum([self._from_lamp(lamp) for lamp in lamps], 0))
            tint = self._balance(lamplight.total, LAMPLIT if sky.is_dark else SUNNY)
            power = tint * self._gain(
                lamplight.total * tint,
                self._own.total + daylight.total * gain,
                key,
                sky_is_dark=sky.is_dark,
            )
            lamps = [lamp.scaled(power) for lamp in lamps]
            bounced = bounced + lamplight.bounced * power

        ambient, slant = self._ambient(
            bounced + self._from_sky(sky, self._unframed(openings)) * gain
        )
        is_lamplit = bool(lamps) and sky.sun_direction is None
        portals = (
            [] if is_lamplit else [self._portal(opening, sky).scaled(gain) for opening in openings]
        )
        view = float(np.clip(strength / scale, 1.4, sky.brightest_view)) * scale
        return Exposure(gain, view, portals + lamps, ambient, slant, is_lamplit)
