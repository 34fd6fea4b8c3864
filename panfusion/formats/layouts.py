"""Reads distance maps."""

import io

import numpy as np

from ..errors import PanFusionError
from ..imaging.layout import check_distances
from .opening import ImageFile, Layer, blaming, list_layers, open_image

MAX_LAYOUT_WIDTH = 8192
_NPY = b"\x93NUM"


def _check_size(width: int, height: int) -> None:
    if max(width, 2 * height) > MAX_LAYOUT_WIDTH:
        raise PanFusionError(
            f"it is {width} x {height}, past the limit of {MAX_LAYOUT_WIDTH} x "
            f"{MAX_LAYOUT_WIDTH // 2}"
        )


def _one_channel(pixels: np.ndarray) -> np.ndarray:
    """Programs save a distance as grey, with or without alpha."""
    if pixels.ndim != 3 or pixels.shape[-1] not in (1, 3, 4):
        return pixels
    for other in range(1, min(3, pixels.shape[-1])):
        if not np.allclose(pixels[..., other], pixels[..., 0], rtol=0.01, equal_nan=True):
            raise PanFusionError("it is a colour picture, not a distance map")
    return pixels[..., 0]


def _depth_channels(layer: Layer) -> list[int]:
    """The layer's channel of distances, or its three if they are saved as grey.

    Empty if it has none.
    """
    channels = {name: index for name, index in layer.channels.items() if name != "A"}
    if "Z" in channels and "X" not in channels:  # with an X, it is a vector's Z
        return [channels["Z"]]
    if "DEPTH" in channels:
        return [channels["DEPTH"]]
    if channels.keys() >= set("RGB"):
        return [channels[name] for name in "RGB"]
    return list(channels.values()) if len(channels) == 1 else []


def _depth_layer(layers: list[Layer]) -> Layer:
    """A depth pass, or else the one layer with a Z, or else the only layer.

    Mist is not in metres.
    """
    possible = [layer for layer in layers if _depth_channels(layer) and layer.last_word != "mist"]
    passes = [layer for layer in possible if layer.last_word == "depth"]
    with_z = [layer for layer in possible if _depth_channels(layer) == [layer.channels.get("Z")]]
    candidates = passes or with_z or possible
    if len(candidates) != 1:
        names = list_layers(candidates or layers)
        raise PanFusionError(f"it has no single depth channel among {names}")
    return candidates[0]


def _read_image(file: ImageFile) -> np.ndarray:
    layer = _depth_layer(file.layers())
    _check_size(*file.size(layer))
    file.check_extent(layer)
    pixels = _one_channel(file.read(layer, _depth_channels(layer)))
    if pixels.dtype == np.uint8:
        raise PanFusionError(
            "a layout must be floats in metres, or 16-bit greyscale in millimetres"
        )
    return pixels / np.float32(1000) if pixels.dtype == np.uint16 else pixels


def _read_npy(data: bytes) -> np.ndarray:
    array = np.load(io.BytesIO(data), allow_pickle=False)
    if array.ndim >= 2:
        _check_size(array.shape[1], array.shape[0])
    return _one_channel(array)


def decode_layout(data: bytes, name: str = "the layout") -> np.ndarray:
    """Floats in metres, or 16 bits in millimetres, as metres with infinity at the openings."""
    with blaming(name):
        if data.startswith(_NPY):
            return check_distances(_read_npy(data))
        with open_image(data) as file:
            if file is None and data.startswith(b"\x89PNG"):
                raise EOFError
            if file is None:
                raise PanFusionError("it is not an EXR, .npy, PNG or TIFF file")
            return check_distances(_read_image(file))
