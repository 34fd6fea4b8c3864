"""What a generation starts from: nothing, a panorama to vary or repaint, or a photograph.

Each is one class.
"""

from dataclasses import dataclass

import numpy as np

from panfusion.finish import editing, upscale
from panfusion.formats.export import shorten
from panfusion.formats.pictures import Picture, decode_mask, decode_picture
from panfusion.hdr.levels import KNEE
from panfusion.hdr.recovery import recover
from panfusion.imaging.color import to_linear, to_srgb
from panfusion.imaging.resize import Kernel, resample, resize
from panfusion.imaging.warp import View
from panfusion.painting.interface import Credit, Original, Room
from panfusion.runtime.monitor import Monitor, Stage

from .context import Context, Painting
from .provenance import credit_of
from .requests import GenerateRequest
from .validation import name_of

# The strengths, where the request gives none.
VARIATION = 0.6
REPAINT = 0.9
PHOTO = 0.75
PHOTO_TINT = 0.6  # how much of the photograph's colour reaches the far side of the panorama


class Edit:
    """No edit: a new panorama."""

    # Whether only clipped pixels may gain light, so that the rest still meets what is put back.
    keeps_tones = False

    def width(self) -> int | None:
        """That of the result, where the request gives none."""
        return None

    def paint(self, painting: Painting, room: Room | None, monitor: Monitor) -> np.ndarray:
        """Linear light in [0, 1], at the model's own size."""
        return to_linear(painting.painter.paint(painting.options, monitor, room))

    def complete(self, radiance: np.ndarray) -> None:
        """In place, at the final size: round the new pixels, and put back whatever is kept."""
        shorten(radiance)

    def credits(self) -> list[Credit]:
        return []

    def settings(self) -> dict[str, object]:
        return {}


def _repaint(
    start: np.ndarray,
    mask: np.ndarray | None,
    strength: float,
    painting: Painting,
    room: Room | None,
    monitor: Monitor,
) -> np.ndarray:
    masks = None if mask is None else mask[None].clip(0, 1)
    original = Original(to_srgb(start)[None].astype(np.float32), strength, masks)
    return to_linear(
        painting.painter.repaint(original, painting.options, monitor, Stage.GENERATING, room)[0]
    )


class Variation(Edit):
    def __init__(self, image: Picture, strength: float) -> None:
        self._image = image
        self._strength = strength
        self._exposure = upscale.exposure(image.linear) if image.is_hdr else np.float32(1)

    def width(self) -> int:
        return self._image.linear.shape[1]

    def _start(self, width: int) -> np.ndarray:
        return resize((self._image.linear * self._exposure).clip(0, 1), width).clip(0, 1)

    def paint(self, painting: Painting, room: Room | None, monitor: Monitor) -> np.ndarray:
        start = self._start(painting.painter.native_size().width)
        return _repaint(start, None, self._strength, painting, room, monitor)

    def complete(self, radiance: np.ndarray) -> None:
        if self._exposure != 1:
            radiance /= self._exposure
        shorten(radiance)

    def credits(self) -> list[Credit]:
        return [credit_of(self._image)]

    def settings(self) -> dict[str, object]:
        return {"edit": "variation", "strength": self._strength}


class Repaint(Variation):
    def __init__(self, image: Picture, mask: np.ndarray, strength: float) -> None:
        super().__init__(image, strength)
        self._mask = image.tilt.level(mask)  # it was painted on the picture as that was saved

    def paint(self, painting: Painting, room: Room | None, monitor: Monitor) -> np.ndarray:
        width = painting.painter.native_size().width
        start = self._start(width)
        # A pixel counts once a quarter of it is marked.
        mask = resample(self._mask, width, Kernel.BOX) * 4
        painted = _repaint(start, mask, self._strength, painting, room, monitor)
        return editing.harmonise(painted, start, mask, far=0)

    def complete(self, radiance: np.ndarray) -> None:
        super().complete(radiance)  # before the kept pixels go in, so that those stay exact
        kept = self._image.linear if self._image.is_hdr else recover(self._image.linear)
        editing.blend(resize(kept, radiance.shape[1]), radiance, self._mask)

    def settings(self) -> dict[str, object]:
        return {"edit": "repaint", "strength": self._strength}


@dataclass(frozen=True)
class FromPhoto(Edit):
    photo: Picture
    view: View
    strength: float
    keeps_tones = True

    def paint(self, painting: Painting, room: Room | None, monitor: Monitor) -> np.ndarray:
        clipped = self.photo.linear.clip(0, 1)
        start, mask = editing.surround(clipped, self.view, painting.painter.native_size().width)
        painted = _repaint(start, mask, self.strength, painting, room, monitor)
        linear = editing.harmonise(painted, start, mask, far=PHOTO_TINT)
        # So that the light is judged with the photograph's own lamps in view.
        editing.paste(linear, clipped, self.view)
        return linear

    def complete(self, radiance: np.ndarray) -> None:
        """The photograph at full sharpness. Where it is clipped, the recovered light stays."""
        if self.photo.is_hdr:
            editing.paste(radiance, self.photo.linear, self.view)
        else:
            above_white = (radiance - 1).clip(0)
            radiance -= above_white
            editing.paste(radiance, self.photo.linear, self.view)
            is_clipped = radiance.max(-1, keepdims=True) > KNEE
            np.add(radiance, above_white, out=radiance, where=is_clipped)
        shorten(radiance)

    def credits(self) -> list[Credit]:
        return [credit_of(self.photo)]

    def settings(self) -> dict[str, object]:
        return {
            "fov": self.view.fov,
            "yaw": self.view.yaw,
            "pitch": self.view.pitch,
            "edit": "photo",
            "strength": self.strength,
        }


def edit_of(request: GenerateRequest, context: Context) -> Edit:
    if request.photo is not None and request.fov is not None:
        photo = decode_picture(request.photo, name_of("photo", context.file_names))
        height, width, _ = photo.linear.shape
        return FromPhoto(
            photo,
            View(request.yaw, request.pitch, request.fov, width, height),
            request.strength or PHOTO,
        )
    if request.image is None:
        return Edit()
    if request.mask is None:
        return Variation(context.panorama(request.image), request.strength or VARIATION)
    mask = decode_mask(request.mask, name_of("mask", context.file_names))
    return Repaint(context.panorama(request.image), mask, request.strength or REPAINT)
