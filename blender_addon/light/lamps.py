"""Turns the lights of a painted interior into lamps, where they meet the room's surfaces."""

import json
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from . import LUMA, tangents
from .openings import Opening
from .survey import Survey
from .tracer import Tracer

SMALL = 14  # degrees: a lamp that is narrower is a bulb
MOST = 3  # of each kind, in a lit room
OVERHEAD = 0.45  # the Z of a direction above which a source is on the ceiling
CEILING = 1.4  # metres above the eye: where a lamp hangs in a room with an open top
DOWN = np.array([0.0, 0.0, -1.0])
DAYLIGHT = np.array([1.0, 0.97, 0.93])
LAMPLIGHT = np.array([1.0, 0.82, 0.62])
# The power of the lamps along the walls, beside the ceiling's.
ACCENT = 0.45 * np.array([1.0, 0.68, 0.4])


@dataclass(frozen=True)
class Source:
    """One of a result's `lights`."""

    kind: str
    direction: np.ndarray
    flux: np.ndarray
    width: float  # degrees
    height: float

    @classmethod
    def all_in(cls, header: dict[str, str]) -> list["Source"]:
        return [
            cls(
                kind=one["kind"],
                direction=np.array(one["direction"]),
                flux=np.array(one["colour"]) * one["power"],
                width=one["width"],
                height=one["height"],
            )
            for one in json.loads(header["lights"])["lights"]
        ]

    def is_bulb(self) -> bool:
        """Whether it shines all around, and not only away from the surface that it is on."""
        is_small = max(self.width, self.height) < SMALL
        return is_small and self.kind not in ("window", "reflection") and self.direction[2] > -0.2


@dataclass(frozen=True)
class Lamp:
    kind: Literal["POINT", "AREA", "PORTAL"]
    position: np.ndarray
    normal: np.ndarray  # the way in which it shines
    width: float  # a point lamp's diameter
    height: float
    power: np.ndarray  # its colour times its watts

    def scaled(self, gain: np.ndarray | float) -> "Lamp":
        return replace(self, power=self.power * gain)


def _on_surface(source: Source, point: np.ndarray, normal: np.ndarray) -> Lamp:
    """An area lamp that, from the eye, looks as large and as bright as the source."""
    distance = float(np.linalg.norm(point))
    slant = max(0.3, float(-source.direction @ normal))
    sizes = distance * np.radians([source.width, source.height])
    if abs(normal[2]) > 0.7:
        width = height = np.sqrt(sizes.prod() / slant)
    else:
        width, height = sizes / np.sqrt(
            1 - (np.stack(tangents(normal)) @ source.direction) ** 2
        ).clip(0.3)
    return Lamp(
        "AREA",
        point + 0.02 * normal,
        normal,
        width,
        height,
        source.flux * distance**2 * np.pi / slant,
    )


def _bulb(source: Source, position: np.ndarray, diameter: float) -> Lamp:
    power = source.flux * (position @ position) * 4 * np.pi
    return Lamp("POINT", position, DOWN, diameter, diameter, power)


def _meet(
    shell: Tracer, openings: list[Opening], direction: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The point and the normal of the wall or the window that lies in a direction."""
    origin = np.zeros((1, 3))
    hit = shell.cast(origin, direction[None])
    surfaces = [(hit.distances[0], hit.normals[0])]
    surfaces += [
        (opening.distances(origin, direction[None], 0.1)[0], opening.normal) for opening in openings
    ]
    distance, normal = min(surfaces, key=lambda surface: surface[0])
    return (direction * distance, normal) if np.isfinite(distance) else None


def for_painted_room(sources: list[Source], shell: Tracer, openings: list[Opening]) -> list[Lamp]:
    """They give the eye exactly the light of their sources.

    A source in the open sky stays in the world.
    """
    lamps = []
    for source in sources:
        if (met := _meet(shell, openings, source.direction)) is None:
            continue
        point, normal = met
        if source.is_bulb():
            distance = float(np.linalg.norm(point))
            diameter = min(0.4, distance * np.radians(source.width))
            lamps.append(
                _bulb(source, source.direction * max(distance - 0.3, distance / 2), diameter)
            )
        else:
            lamps.append(_on_surface(source, point, normal))
    return lamps


def _clear_of_things(
    scene: Tracer, position: np.ndarray, beside: float, above: float
) -> np.ndarray:
    """Moved away from whatever is so near that the lamp would burn it out."""
    for axis, wanted in zip(np.eye(3)[::-1], (above, beside, beside), strict=True):
        ahead, behind = scene.cast(position, np.stack([axis, -axis])).distances
        wanted = min(wanted, (ahead + behind) / 2)
        position = position + axis * (max(0, wanted - behind) - max(0, wanted - ahead))
    return position


def _downlight(scene: Tracer, position: np.ndarray) -> Lamp:
    """It leaves the ceiling dim, and makes a pool of light."""
    return Lamp("AREA", _clear_of_things(scene, position, 1.4, 0.3), DOWN, 0.5, 0.5, np.ones(3))


def _is_rim(source: Source, sources: list[Source]) -> bool:
    """Whether it is only the edge of a stronger source's glow."""
    return any(
        other.direction @ source.direction > np.cos(np.radians(40))
        and other.flux @ LUMA > source.flux @ LUMA
        for other in sources
    )


def for_lit_room(
    sources: list[Source], walls: list[float], survey: Survey, origin: np.ndarray, *, by_day: bool
) -> list[Lamp]:
    """Their powers are right only among each other.

    `walls` says how far the bare wall behind each source is.

    The room's own surfaces now make the bounce, so what was painted on the floor, or as a glow, is
    left out. By day the painted windows are the key light, and by night the ceiling lamps, with the
    lamps along the walls as accents.
    """
    scene = survey.tracer
    seen = survey.points[: survey.seen]
    overhead: list[Lamp] = []
    beside: list[Lamp] = []
    sideways = [source for source in sources if -0.25 < source.direction[2] <= OVERHEAD]
    for source, wall in zip(sources, walls, strict=True):
        rise = source.direction[2]
        hit = scene.cast(origin, source.direction[None])
        reach = min(wall, hit.distances[0])
        weight = float(source.flux @ LUMA) ** 0.5  # painted lights differ more than is pleasant
        if rise > OVERHEAD and not _is_rim(source, sources):
            reach = min(reach, CEILING / rise) if np.isinf(wall) else reach
            overhead.append(
                _downlight(scene, origin + 0.9 * reach * source.direction).scaled(weight)
            )
        elif -0.25 < rise <= OVERHEAD and np.isfinite(wall) and not _is_rim(source, sideways):
            if by_day:
                # Light that comes out of a blank wall in the picture looks wrong.
                if (
                    abs(hit.normals[0, 2]) > 0.7
                    or (np.linalg.norm(seen - hit.points, axis=1) < 0.5).any()
                ):
                    continue
                window = _on_surface(source, source.direction * reach, hit.normals[0])
                lamp = replace(
                    window,
                    position=origin + window.position * (1, 1, 0),
                    width=max(window.width, 1),
                    height=1.2,
                )
            else:
                position = _clear_of_things(
                    scene, origin + max(reach - 0.3, reach / 2) * source.direction, 0.6, 0.4
                )
                lamp = Lamp("POINT", position, DOWN, 0.2, 0.2, np.ones(3))
            beside.append(replace(lamp, power=np.full(3, weight)))

    def sharing(lamps: list[Lamp], power: np.ndarray) -> list[Lamp]:
        return [lamp.scaled(power / sum(one.power[0] for one in lamps)) for lamp in lamps]

    if by_day and beside:
        return sharing(beside[:MOST], DAYLIGHT)
    overhead = overhead or [_downlight(scene, origin - 0.6 * DOWN)]
    return sharing(overhead[:MOST], DAYLIGHT if by_day else LAMPLIGHT) + sharing(
        beside[:MOST], ACCENT
    )
