"""Reads panoramas, photographs and masks as linear Rec.709 light."""

from dataclasses import dataclass, field

import numpy as np

from ..errors import PanFusionError
from ..imaging.color import LUMA, to_srgb
from ..imaging.resize import Kernel, resample, resize
from .decoders import Opened, open_picture
from .opening import blaming
from .photo_sphere import OFF_RATIO, Crop, Tilt
from .tags import header_of

MAX_WIDTH = 16_384
MAX_PIXELS = int(1.02 * MAX_WIDTH**2 / 2)
MIN_HEIGHT = 32


@dataclass(frozen=True)
class Picture:
    linear: np.ndarray  # (height, width, 3) float32
    is_hdr: bool
    header: dict[str, str]  # what a result of ours records
    tilt: Tilt = field(default_factory=Tilt)  # what was taken out to make it level


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """By EXIF's numbers."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)


def _checked_size(opened: Opened) -> tuple[int, int]:
    """Its width and height once it is upright."""
    width, height = (
        (opened.height, opened.width)
        if 5 <= opened.orientation <= 8
        else (opened.width, opened.height)
    )
    if width * height > MAX_PIXELS:
        raise PanFusionError(
            f"it is {width} x {height}, past the limit of {MAX_WIDTH} x {MAX_WIDTH // 2} pixels"
        )
    if min(width, height) < MIN_HEIGHT:
        raise PanFusionError(
            f"it is {width} x {height}, and each side must have {MIN_HEIGHT} pixels"
        )
    return width, height


def _check_ratio(width: int, height: int) -> None:
    if abs(width - 2 * height) > max(2, OFF_RATIO * width):
        raise PanFusionError(
            f"it is {width} x {height}, and a 360° panorama is twice as wide as it is high"
        )


def _placement(opened: Opened, panorama: bool) -> tuple[Crop | None, Tilt]:
    width, height = _checked_size(opened)
    if not panorama:
        return None, Tilt()
    crop = Crop.of(opened.tags, width, height)
    if crop is None:
        _check_ratio(width, height)
    return crop, Tilt.of(opened.tags)


def check_picture(data: bytes, name: str, *, panorama: bool) -> None:
    """Refuse a picture of the wrong kind or size, without decoding it."""
    with blaming(name), open_picture(data) as opened:
        _placement(opened, panorama)


def decode_picture(data: bytes, name: str = "the picture", *, panorama: bool = False) -> Picture:
    """Any picture, upright. A `panorama` is also made whole, level and exactly 2:1."""
    with blaming(name), open_picture(data) as opened:
        crop, tilt = _placement(opened, panorama)
        decoded = opened.decode()
    linear = _upright(decoded.linear, opened.orientation)
    # An 8-bit picture that was only saved as floats has a plateau at white, and nothing above it.
    is_hdr = decoded.has_range and not (linear.max() < 1.01 and (linear > 0.99).mean() > 5e-4)
    if crop is not None:
        linear = crop.place(linear, MAX_WIDTH)
    if panorama:
        linear = tilt.level(resize(linear, min(2 * round(linear.shape[1] / 2), MAX_WIDTH)))
    if not is_hdr:
        linear.clip(0, 1, out=linear)
    return Picture(linear, is_hdr, header_of(opened.tags), tilt)


def decode_mask(data: bytes, name: str = "the mask") -> np.ndarray:
    """A 2:1 picture that is white where to repaint, as an (h, 2h, 1) map from 0 to 1."""
    linear = decode_picture(data, name).linear
    mask = to_srgb(linear @ LUMA).astype(np.float32)[..., None]
    with blaming(name):
        _check_ratio(mask.shape[1], len(mask))
        if mask.max() < 0.2:
            raise PanFusionError("it marks nothing; paint it white where the panorama is to change")
    if mask.shape[1] != 2 * len(mask):
        mask = resample(mask, 2 * len(mask), Kernel.NEAREST)
    return ((mask / mask.max() - 0.1) / 0.8).clip(0, 1)  # a JPEG's black is not quite black
