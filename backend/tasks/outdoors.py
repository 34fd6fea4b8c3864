"""The part of a job that is particular to painting the outside of a room, or a landscape in
sunshine.
"""

import json
from dataclasses import asdict, replace

import numpy as np

from panfusion.hdr import sun
from panfusion.imaging.resize import Kernel, resample
from panfusion.prompts import outside

from .requests import GenerateRequest

SKY_WIDTH = 16
# The sun's share of the light. A room gets a little less, or its patches would burn out.
LANDSCAPE_SHARE = 0.7


class Outdoors:
    """Its steps are called in the order in which they stand."""

    def __init__(self, request: GenerateRequest, scene: outside.Outside) -> None:
        self.outside = scene
        self._sun = sun.sun_for(self.outside.time, self.outside.weather)
        if self._sun is not None and request.outside is None:
            self._sun = replace(self._sun, share=LANDSCAPE_SHARE)
        self._offered = request.sun_places
        self._may_turn = request.image is None and request.photo is None
        self._place: sun.Place = (0, 0)
        self._sky = np.zeros(0)

    def aim(self, linear: np.ndarray) -> np.ndarray:
        """The painted picture, with its glow where the sun will be.

        One that is edited stays as it lies.
        """
        if self._sun is None:
            return linear
        painted = sun.painted_sun(linear)
        self._place = sun.choose_place(self._sun, painted, self._offered)
        return sun.move_glow(linear, painted, self._place) if self._may_turn else linear

    def set_sun(self, radiance: np.ndarray) -> None:
        """In place: the finished panorama gets the one sun that suits its hour and weather, or
        none.
        """
        sun.remove_suns(radiance)
        step = max(1, len(radiance) // 256)
        self._sky = resample(radiance[::step, ::step], SKY_WIDTH, Kernel.BOX)
        if self._sun is not None:
            sun.add_sun(radiance, self._sun, self._place)

    def record(self) -> str:
        """For the header.

        `sky` is the panorama without its sun, small enough for a client to meter a room with.
        """
        sky = self._sky.astype(float).round(4).tolist()
        return json.dumps(
            asdict(self.outside) | {"sun": self._sun is not None, "sky": sky}, separators=(",", ":")
        )


def outdoors_of(request: GenerateRequest) -> Outdoors | None:
    """None where the light is left as it is painted and recovered."""
    if request.outside is not None:
        return Outdoors(request, outside.derive(request.prompt, request.outside))
    is_new = not request.files()
    landscape = outside.sunny_landscape(request.prompt) if is_new else None
    return None if landscape is None else Outdoors(request, landscape)
