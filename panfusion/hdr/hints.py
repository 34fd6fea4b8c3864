"""What is known about a panorama besides its pixels."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ..errors import PanFusionError

Time = Literal["day", "sunset", "dusk", "night"]
Weather = Literal["clear", "cloudy", "overcast"]  # rain and fog count as overcast


@dataclass(frozen=True)
class Hints:
    """None is what is not known."""

    indoors: bool | None = None
    time: Time | None = None
    weather: Weather | None = None
    # (h, 2h) bool: where one looks out of the room, through a window, a door or an open top.
    openings: np.ndarray | None = None
    is_painted: bool = False  # by a model, so that its windows are surely too dim

    def __post_init__(self) -> None:
        choices = {"indoors": (True, False), "time": get_args(Time), "weather": get_args(Weather)}
        for name, known in choices.items():
            value = getattr(self, name)
            if value is not None and value not in known:
                listed = ", ".join(map(repr, known))
                raise PanFusionError(f"{name} must be None or one of {listed}, not {value!r}")
        if self.openings is not None:
            shape = np.shape(self.openings)
            if np.asarray(self.openings).dtype != bool:
                raise PanFusionError(
                    "openings must be booleans; for a layout, use np.isinf(layout)"
                )
            if len(shape) != 2 or shape[1] != 2 * shape[0] or not shape[0]:
                raise PanFusionError(f"openings must be an H x 2H array, not one of shape {shape}")

    def flags(self) -> list[bool]:
        """The network's input: all false where nothing is known."""
        return [
            *(self.indoors == setting for setting in (True, False)),
            *(self.time == time for time in get_args(Time)),
            *(self.weather == weather for weather in get_args(Weather)),
        ]


NO_HINTS = Hints()
