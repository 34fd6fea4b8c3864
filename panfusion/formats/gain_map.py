"""Gives a JPEG the range that its gain map holds, as Ultra HDR and ISO 21496-1 define it.

OpenImageIO's own decoder stops at 49 times white, which leaves little of a sun.
"""

import io
import struct
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from PIL import Image
from PIL.MpoImagePlugin import MpoImageFile

from ..errors import PanFusionError
from ..imaging import sphere
from .tags import from_xmp

_ISO = b"urn:iso:std:iso:ts:21496:-1\0"
_MULTICHANNEL = 0x80
_MAX_FRAMES = 8
_MAX_STOPS = 32


@dataclass(frozen=True)
class _Curve:
    """Each field has one value, or one for each channel."""

    least: np.ndarray  # stops
    most: np.ndarray
    gamma: np.ndarray
    base_offset: np.ndarray
    full_offset: np.ndarray


def _from_xmp(frame: MpoImageFile) -> _Curve | None:
    packets = (data.partition(b"\0")[2] for marker, data in frame.applist if marker == "APP1")
    tags = {name: value for packet in packets for name, value in from_xmp(packet).items()}
    if "hdrgm:GainMapMax" not in tags or tags.get("hdrgm:BaseRenditionIsHDR") == "True":
        return None
    defaults = {
        "GainMapMin": "0",
        "GainMapMax": "",
        "Gamma": "1",
        "OffsetSDR": "0.015625",
        "OffsetHDR": "0.015625",
    }
    return _Curve(
        *(
            np.array(tags.get(f"hdrgm:{name}", usual).split(), np.float32)
            for name, usual in defaults.items()
        )
    )


def _from_iso(frame: MpoImageFile) -> _Curve | None:
    """After two versions and the flags come fractions: two headrooms, and the curve's five for each
    channel.
    """
    record = next(
        (data.removeprefix(_ISO) for _, data in frame.applist if data.startswith(_ISO)), b""
    )
    if len(record) <= 4:
        return None
    count = 2 + 5 * (3 if record[4] & _MULTICHANNEL else 1)
    fractions = np.array(
        [top / bottom for top, bottom in struct.iter_unpack(">iI", record[5 : 5 + 8 * count])]
    )
    base_headroom, full_headroom = fractions[:2]
    return (
        _Curve(*fractions[2:].reshape(-1, 5).T.astype(np.float32))
        if full_headroom > base_headroom
        else None
    )


def _find(data: bytes) -> tuple[MpoImageFile, _Curve] | None:
    # It may be a single picture, or an editor may have kept the list of pictures and dropped the
    # others.
    with suppress(ValueError, SyntaxError, TypeError, IndexError, EOFError, OSError, struct.error):
        frames = MpoImageFile(io.BytesIO(data))
        for index in range(1, min(frames.n_frames, _MAX_FRAMES)):
            frames.seek(index)
            curve = _from_xmp(frames) or _from_iso(frames)
            if curve is not None:
                return frames, curve
    return None


def apply_gain_map(linear: np.ndarray, data: bytes) -> bool:
    """Brighten the JPEG's (height, width, 3) linear light in place.

    Returns whether it has a gain map.
    """
    found = _find(data)
    if found is None:
        return False
    frame, curve = found
    height, width = linear.shape[:2]
    is_sane = (curve.gamma > 0).all() and (np.abs([*curve.least, *curve.most]) <= _MAX_STOPS).all()
    if not is_sane or frame.width * frame.height > 4 * width * height:
        raise PanFusionError("its gain map is damaged")
    levels = np.asarray(frame.convert("RGB").resize((width, height), Image.Resampling.BILINEAR))
    share = (np.arange(256, dtype=np.float32)[:, None] / 255) ** (1 / curve.gamma)
    gains = np.broadcast_to(2 ** (curve.least + share * (curve.most - curve.least)), (256, 3))
    for rows in sphere.bands(height):
        gain = gains[levels[rows], np.arange(3)]
        linear[rows] = ((linear[rows] + curve.base_offset) * gain - curve.full_offset).clip(0)
    return True
