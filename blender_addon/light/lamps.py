"""Turns the light sources of a painted interior into lamps, where they meet the room's surfaces."""

import json
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from . import LUMA, tangents
from .openings import Opening
from .tracer import Tracer

SMALL = 14  # degrees: a source that is narrower is a bulb, and shines all around
MAX_LAMPS = 5  # in a lit room
CEILING = 1.4  # metres above the eye: where a lamp hangs in a room with an open top
DOWN = np.array([0.0, 0.0, -1.0])
WARM, NEUTRAL, COOL = np.array([[1.0, 0.76, 0.52], [1.0, 0.92, 0.8], [0.96, 0.98, 1.0]])


@dataclass(frozen=True)
class Source:
    """An entry of a result's `sources`."""

    direction: np.ndarray
    flux: np.ndarray
    width: float  # degrees
    height: float

    @classmethod
    def all_in(cls, header: dict[str, str]) -> list["Source"]:
        entries = json.loads(header["sources"])["sources"]
        return [cls(np.array(one["direction"]), np.array(one["flux"]), one["width"], one["height"]) for one in entries]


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
        width, height = sizes / np.sqrt(1 - (np.stack(tangents(normal)) @ source.direction) ** 2).clip(0.3)
    return Lamp("AREA", point + 0.02 * normal, normal, width, height, source.flux * distance**2 * np.pi / slant)


def _bulb(source: Source, position: np.ndarray, diameter: float) -> Lamp:
    power = source.flux * (position @ position) * 4 * np.pi
    return Lamp("POINT", position, DOWN, diameter, diameter, power)


def _meet(shell: Tracer, openings: list[Opening], direction: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The point and the normal of the wall or the window that lies in a direction."""
    origin = np.zeros((1, 3))
    hit = shell.cast(origin, direction[None])
    surfaces = [(hit.distances[0], hit.normals[0])]
    surfaces += [(opening.distances(origin, direction[None], 0.1)[0], opening.normal) for opening in openings]
    distance, normal = min(surfaces, key=lambda surface: surface[0])
    return (direction * distance, normal) if np.isfinite(distance) else None


def for_painted_room(sources: list[Source], shell: Tracer, openings: list[Opening]) -> list[Lamp]:
    """They give the eye exactly the light of their sources. A source in the open sky stays in the world."""
    lamps = []
    for source in sources:
        if (met := _meet(shell, openings, source.direction)) is None:
            continue
        point, normal = met
        if max(source.width, source.height) < SMALL and source.direction[2] > -0.2:
            distance = float(np.linalg.norm(point))
            diameter = min(0.4, distance * np.radians(source.width))
            lamps.append(_bulb(source, source.direction * max(distance - 0.3, distance / 2), diameter))
        else:
            lamps.append(_on_surface(source, point, normal))
    return lamps


def _clear_of_things(scene: Tracer, position: np.ndarray, room_for: float) -> np.ndarray:
    """Moved away from whatever is so near that the lamp would burn it out."""
    ways = np.concatenate([np.eye(3), -np.eye(3)])
    return position - (room_for - scene.cast(position, ways).distances).clip(0) @ ways


def _is_rim(source: Source, sources: list[Source]) -> bool:
    """Whether it is only the edge of a stronger source's glow."""
    return any(
        other.direction @ source.direction > np.cos(np.radians(40)) and other.flux @ LUMA > source.flux @ LUMA
        for other in sources
    )


def for_lit_room(
    sources: list[Source], walls: list[float], scene: Tracer, origin: np.ndarray, *, by_day: bool
) -> list[Lamp]:
    """Their powers are right only among each other. `walls` says how far the bare wall behind each source is.

    The room's own surfaces now make the bounce, so what was painted on the floor, or as a glow, is left out.
    """
    lamplight = NEUTRAL if by_day else WARM
    lamps: list[Lamp] = []
    for source, wall in zip(sources, walls, strict=True):
        rise = source.direction[2]
        is_overhead = rise > 0.45
        is_outdoors = np.isinf(wall) and not is_overhead  # the moon or a street lamp, through a window
        if rise < -0.25 or is_outdoors or _is_rim(source, sources):
            continue
        hit = scene.cast(origin, source.direction[None])
        reach = min(wall if np.isfinite(wall) else CEILING / rise, hit.distances[0])
        if by_day and not is_overhead and reach > 0.6 * wall:
            window = _on_surface(source, source.direction * reach, hit.normals[0])
            lamp = replace(window, position=origin + window.position, width=max(window.width, 0.8), height=1.2)
            colour = COOL
        else:
            bulb = _bulb(source, source.direction * max(reach - 0.3, reach / 2), 0.3 if is_overhead else 0.22)
            lamp = replace(bulb, position=_clear_of_things(scene, origin + bulb.position, 0.75 if is_overhead else 0.4))
            colour = lamplight
        # A painted ceiling lamp outshines all else, and would light the room flat.
        weight = (lamp.power @ LUMA) ** 0.35 * (0.6 if is_overhead else 1)
        lamps.append(replace(lamp, power=colour / (colour @ LUMA) * weight))
    if not lamps:
        lamps.append(Lamp("POINT", _clear_of_things(scene, origin - 0.4 * DOWN, 0.6), DOWN, 0.3, 0.3, lamplight))
    return lamps[:MAX_LAMPS]
