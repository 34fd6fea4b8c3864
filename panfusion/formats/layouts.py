"""Reads distance maps."""

import io

import numpy as np
import OpenEXR
from PIL import Image

from ..errors import PanFusionError
from ..layout import check_distances

MAX_LAYOUT_WIDTH = 8192


def _check_size(width: int, height: int) -> None:
    if max(width, 2 * height) > MAX_LAYOUT_WIDTH:
        raise PanFusionError(
            f"it is {width} x {height}, past the limit of {MAX_LAYOUT_WIDTH} x {MAX_LAYOUT_WIDTH // 2}"
        )


def _one_channel(pixels: np.ndarray) -> np.ndarray:
    """Programs save a distance as grey, with or without alpha."""
    if pixels.ndim != 3 or pixels.shape[-1] not in (1, 3, 4):
        return pixels
    if not np.allclose(pixels[..., :3], pixels[..., :1], rtol=0.01, equal_nan=True):
        raise PanFusionError("it is a colour picture, not a distance map")
    return pixels[..., 0]


def _read_exr(data: bytes) -> np.ndarray:
    low, high = OpenEXR.File(io.BytesIO(data), header_only=True).header()["dataWindow"]
    _check_size(*(high - low + 1))
    parts = OpenEXR.File(io.BytesIO(data), separate_channels=True).parts
    channels = {name: channel.pixels for part in parts for name, channel in part.channels.items()}
    if not channels:
        raise EOFError("its pixels cannot be read")
    depths = [name for name in channels if name.rpartition(".")[2] == "Z"]
    depths = [name for name in depths if name.removesuffix("Z") + "X" not in channels]  # not a vector's Z
    depths = depths or [name for name in channels if name != "A"]
    if len(depths) == 1:
        return channels[depths[0]]
    if {"R", "G", "B"} <= channels.keys():
        return np.dstack([channels[name] for name in "RGB"])
    raise PanFusionError(f"it has no single depth channel among {', '.join(channels)}")


def _read_png(data: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(data), formats=["PNG"])
    _check_size(*image.size)
    if image.mode != "I;16":
        raise PanFusionError("a PNG layout must be 16-bit greyscale, in millimetres")
    return np.asarray(image) / 1000


def _read_npy(data: bytes) -> np.ndarray:
    array = np.load(io.BytesIO(data), allow_pickle=False)
    if array.ndim >= 2:
        _check_size(array.shape[1], array.shape[0])
    return array


_READERS = {b"\x76\x2f\x31\x01": _read_exr, b"\x89PNG": _read_png, b"\x93NUM": _read_npy}


def decode_layout(data: bytes, name: str = "the layout") -> np.ndarray:
    """An EXR or .npy in metres, or a 16-bit PNG in millimetres, as metres with infinity at the openings."""
    try:
        if data[:4] not in _READERS:
            raise PanFusionError("it is not an EXR, .npy or PNG file")
        return check_distances(_one_channel(_READERS[data[:4]](data)))
    except PanFusionError as error:
        raise PanFusionError(f"cannot use {name}: {error}") from error
    except Exception as error:  # each decoder has its own family of errors
        raise PanFusionError(f"cannot read {name}: the file is damaged or cut off ({error})") from error
