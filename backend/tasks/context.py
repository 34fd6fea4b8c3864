"""What the function of every task is given, beside its request."""

from dataclasses import dataclass, fields, replace

import numpy as np
import psutil

from panfusion.errors import PanFusionError
from panfusion.formats.export import Header
from panfusion.formats.layouts import decode_layout
from panfusion.formats.pictures import Picture, decode_picture
from panfusion.painting.interface import Painter, PaintOptions, Room
from panfusion.runtime.monitor import Monitor

from .model_cache import ModelCache
from .requests import Request
from .validation import FileNames, name_of


@dataclass(frozen=True)
class Painting:
    """A painter, and the options with which one job uses it."""

    painter: Painter
    options: PaintOptions

    def with_prompt(self, prompt: str) -> "Painting":
        return Painting(self.painter, replace(self.options, prompt=prompt))

    def header(self) -> Header:
        return {
            "prompt": self.options.prompt,
            "negative_prompt": self.options.negative_prompt,
            "seed": str(self.options.seed),
        }


@dataclass(frozen=True)
class Context:
    models: ModelCache
    monitor: Monitor
    file_names: FileNames

    def panorama(self, data: bytes) -> Picture:
        return decode_picture(data, name_of("image", self.file_names), panorama=True)

    def layout(self, data: bytes | None) -> np.ndarray | None:
        return None if data is None else decode_layout(data, name_of("layout", self.file_names))

    def start_painting(self, request: Request, *, with_room: bool = False) -> Painting:
        """The painter gets those of the request's fields that `PaintOptions` has too."""
        painter = self.models.prepare(request.model, self.monitor, with_room=with_room)
        options = request.model_dump(include={field.name for field in fields(PaintOptions)})
        return Painting(painter, PaintOptions(**options))

    def model_settings(self, painting: Painting, room: Room | None = None) -> dict[str, object]:
        """For the header.

        They are read after the work, since the painter may have had to fall back.
        """
        used = painting.painter.settings(painting.options)
        return {
            "steps": used.steps,
            "guidance": used.guidance,
            "views": used.views,
            "layout": room is not None,
            "layout_strength": 1.0 if room is None else room.strength,
            "quality": painting.options.quality,
            "device": self.models.device.type,
            "dtype": used.dtype,
            "offload": used.offload,
            "loras": [[lora.path.name, lora.scale] for lora in self.models.spec.loras],
        }


def check_memory(width: int) -> None:
    """Finishing an HDRI holds it twice, in three channels of four bytes."""
    need = 2 * 3 * 4 * width * width / 2
    free = psutil.virtual_memory().available
    if need > free:
        raise PanFusionError(
            f"a width of {width} needs {need / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are "
            "free"
        )
