"""What a training scene shows."""

from dataclasses import dataclass

import numpy as np

ROOMS = ("living room", "bedroom", "kitchen", "office", "hall")
LANDSCAPES = ("meadow", "forest", "desert", "beach", "mountains", "snow", "city", "courtyard")
TIMES = {"day": 0.48, "sunset": 0.22, "dusk": 0.1, "night": 0.2}  # with their shares of the data
WEATHERS = {"clear": 0.4, "cloudy": 0.22, "overcast": 0.16, "storm": 0.1, "fog": 0.12}
WALLS = {  # linear albedo
    "white": (0.82, 0.82, 0.80),
    "beige": (0.72, 0.60, 0.42),
    "grey": (0.33, 0.34, 0.35),
    "black": (0.035, 0.035, 0.04),
    "red": (0.52, 0.05, 0.04),
    "orange": (0.80, 0.27, 0.05),
    "yellow": (0.82, 0.66, 0.10),
    "green": (0.15, 0.42, 0.13),
    "teal": (0.05, 0.42, 0.42),
    "blue": (0.10, 0.24, 0.66),
    "purple": (0.30, 0.12, 0.52),
    "pink": (0.84, 0.38, 0.50),
    "brown": (0.25, 0.12, 0.05),
}


@dataclass(frozen=True)
class Subject:
    place: str
    time: str
    weather: str
    walls: str | None

    @property
    def indoors(self) -> bool:
        return self.place in ROOMS


def random_subject(rng: np.random.Generator) -> Subject:
    place = str(rng.choice(ROOMS if rng.random() < 0.6 else LANDSCAPES))
    time, weather = (
        str(rng.choice(list(shares), p=list(shares.values()))) for shares in (TIMES, WEATHERS)
    )
    # Pale walls are the commonest, so they are what a prompt that names no colour mostly gets.
    walls = str(rng.choice([*WALLS, "white", "white", "white", "beige", "beige"]))
    return Subject(place, time, weather, walls if place in (*ROOMS, "courtyard") else None)
