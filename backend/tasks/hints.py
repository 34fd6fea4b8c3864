"""What a request's words and layout tell the recovery of light."""

import numpy as np

from panfusion.hdr.hints import NO_HINTS, Hints, Time, Weather
from panfusion.prompts import outside

_TIMES: dict[str | None, Time] = {
    "day": "day",
    "sunset": "sunset",
    "dusk": "dusk",
    "night": "night",
}
_WEATHERS: dict[str | None, Weather] = {
    "clear": "clear",
    "cloudy": "cloudy",
    "overcast": "overcast",
    "storm": "overcast",
    "fog": "overcast",
}


def has_ceiling(distances: np.ndarray) -> bool:
    return bool(np.isfinite(distances[0]).all())


def hints_for_outside(scene: outside.Outside) -> Hints:
    return Hints(False, _TIMES.get(scene.time), _WEATHERS.get(scene.weather))


def hints_from(prompt: str, distances: np.ndarray | None) -> Hints:
    """`distances` is the layout, which is infinite wherever one looks out of the room."""
    hints = NO_HINTS
    if prompt:
        stated = outside.read(prompt)
        indoors = not stated.outdoors if stated.indoors or stated.outdoors else None
        hints = Hints(indoors, _TIMES.get(stated.time), _WEATHERS.get(stated.weather))
    if distances is None:
        return hints
    indoors = True if hints.indoors is None and has_ceiling(distances) else hints.indoors
    return Hints(indoors, hints.time, hints.weather, openings=~np.isfinite(distances))
