"""Says what each light of an HDRI is."""

from typing import Literal

import numpy as np

from ..imaging import sphere
from .features import FINE_ROWS
from .hints import Hints
from .measure import exposed, soft
from .network import Thing
from .reading import read

Kind = Literal["sun", "moon", "sky", "window", "lamp", "reflection"]

LEAST_SUN = 0.03  # of all the light
ABOVE_LAMPS = 0.35  # the Z of a direction: outdoors, few lamps are seen higher
NEAR = np.radians(8)

# From a room one sees the sky only through a window, and outdoors a window shines only if it is lit.
_INDOORS: dict[Thing, Kind] = {
    Thing.SURFACE: "reflection",
    Thing.SKY: "window",
    Thing.WINDOW: "window",
    Thing.LAMP: "lamp",
}
_OUTDOORS: dict[Thing, Kind] = _INDOORS | {Thing.SKY: "sky", Thing.WINDOW: "lamp"}


class Kinds:
    """Ask for the strongest light first, since only the strongest small one can be the sun."""

    def __init__(self, radiance: np.ndarray, hints: Hints) -> None:
        self._reading = read(soft(exposed(radiance)), hints)
        self._hints = hints
        self._may_have_sun = not self._reading.indoors and hints.weather != "overcast"

    def _is_sun(self, middle: np.ndarray, chances: np.ndarray, share: float) -> bool:
        if not self._may_have_sun or middle[2] <= 0 or share < LEAST_SUN:
            return False
        is_near = sphere.directions(FINE_ROWS) @ middle > np.cos(NEAR)
        is_likely = self._reading.sun_places[0].numpy()[is_near].sum() > 0.3
        if self._hints.time in ("day", "sunset"):
            return bool(is_likely or share > 0.2)  # no lamp rivals the day
        if self._hints.time is None and is_likely:
            return bool(chances[Thing.LAMP] < 0.6 or middle[2] > ABOVE_LAMPS)
        return bool(chances[Thing.SKY] > 0.5)

    def next(self, rays: np.ndarray, weights: np.ndarray, share: float, *, is_point: bool) -> Kind:
        """Of the light that comes from these (n, 3) directions in these amounts."""
        rows, columns = sphere.pixels(rays, FINE_ROWS)
        chances = self._reading.things.numpy()[:, rows, columns] @ weights / weights.sum()
        middle = weights @ rays
        if is_point:
            is_sun = self._is_sun(middle / np.linalg.norm(middle), chances, share)
            self._may_have_sun = False
            if is_sun:
                return "moon" if self._hints.time == "night" else "sun"
        kinds = _INDOORS if self._reading.indoors else _OUTDOORS
        return kinds[Thing(chances.argmax())]
