"""What a request's words and layout tell the recovery of light."""

from dataclasses import replace

import numpy as np

from panfusion.hdr.hints import NO_HINTS, Hints, Time, Weather
from panfusion.hdr.reading import shows_open_sky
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


def hints_from(prompt: str, distances: np.ndarray | None, picture: np.ndarray) -> Hints:
    """`distances` is the layout, which is infinite wherever one looks out of the room."""
    hints = NO_HINTS
    if prompt:
        stated = outside.read(prompt)
        indoors = not stated.outdoors if stated.indoors or stated.outdoors else None
        hints = Hints(indoors, _TIMES.get(stated.time), _WEATHERS.get(stated.weather))
    if distances is not None:
        hints = replace(hints, openings=~np.isfinite(distances))
        if has_ceiling(distances) and hints.indoors is not False:
            return replace(hints, indoors=True)
    # "A castle" or "a cabin" reads as a room, and may be seen from outside.
    if hints.indoors and shows_open_sky(picture):
        return replace(hints, indoors=False)
    return hints
