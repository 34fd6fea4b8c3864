"""Walks away from a panorama, a step at a time, as Stepper does."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..imaging import sphere
from ..runtime.monitor import Monitor, Stage
from .holes import guess
from .place import Place, Sight

GRID = 512  # rows, at most, that geometry is worked out on

# An HDRI and its (H, 2H) holes to one that is repainted there.
Paint = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Route:
    """`count` steps of `length` metres along each direction, in degrees to the right of the middle
    column.
    """

    length: float = 0.25
    count: int = 2
    directions: Sequence[float] = (0, 90, 180, 270)


def walk(place: Place, route: Route, paint: Paint | None, monitor: Monitor) -> Iterator[Sight]:
    """Each position's sight, from the first.

    Every one sees what all those before it added to the place.
    """
    first = place.layers[0].sight
    yield first
    for turn, yaw in enumerate(route.directions):
        before = first
        stride = (route.length * sphere.axes(yaw, 0)[0]).astype(np.float32)
        for step in range(route.count):
            monitor.progress(
                Stage.STEPPING, turn * route.count + step, len(route.directions) * route.count
            )
            if not place.is_clear(before.eye, before.eye + stride):
                monitor.say(
                    f"Something is in the way at {yaw:g}°, so that direction has {step} of "
                    f"{route.count} steps."
                )
                break
            sight, holes = place.see(before.eye + stride)
            if holes.any():
                guess(sight, holes, before, place.rays)
                if paint is not None:
                    sight.radiance[holes] = paint(sight.radiance, holes)[holes]
                place.fuse(sight, holes)
            before = sight
            yield before
