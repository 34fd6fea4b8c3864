"""What is known about a panorama besides its pixels."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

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

    def flags(self) -> list[bool]:
        """The network's input: all false where nothing is known."""
        return [
            self.indoors is True,
            self.indoors is False,
            *(self.time == time for time in get_args(Time)),
            *(self.weather == weather for weather in get_args(Weather)),
        ]


NO_HINTS = Hints()
