"""What a request gives."""

import json
from dataclasses import asdict, dataclass

import numpy as np

import panfusion
from panfusion.errors import PanFusionError
from panfusion.formats.export import ENCODERS, Header
from panfusion.hdr.hints import NO_HINTS, Hints
from panfusion.hdr.light_list import list_lights
from panfusion.hdr.lights import main_light
from panfusion.imaging.resize import resample, shrunk

FORMAT = 1  # of the header


@dataclass(frozen=True)
class Result:
    radiance: np.ndarray
    header: Header

    def encode(self, kind: str) -> bytes:
        return ENCODERS[kind](self.radiance, self.header)

    def thumbnail(self, width: int) -> bytes:
        """A JPEG."""
        step = max(1, self.radiance.shape[1] // (4 * width))
        return ENCODERS["jpg"](resample(self.radiance[::step, ::step].clip(0, 1.5), width), {})


def with_light(radiance: np.ndarray, header: Header, hints: Hints = NO_HINTS) -> Header:
    """`header`, with the HDRI's main light and the list of all its lights, and the versions."""
    if not np.isfinite(radiance.sum(dtype=np.float64)):
        raise PanFusionError("the result holds NaN or infinite light")
    smaller = shrunk(radiance, 1024)
    found = main_light(radiance, smaller)
    light = json.dumps(None if found is None else asdict(found))
    lights = json.dumps(asdict(list_lights(smaller, hints)), separators=(",", ":"))
    return header | {
        "format": str(FORMAT),
        "version": panfusion.__version__,
        "light": light,
        "lights": lights,
    }
