"""Opens a picture's bytes with OpenImageIO, and reads only the channels that are wanted."""

import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import OpenImageIO as oiio

from ..errors import PanFusionError

# OpenImageIO has more, which a request must not reach.
_READERS = ("exr", "hdr", "png", "tif", "pnm", "bmp")
MAX_PARTS = 256
MAX_CHANNELS = 8  # in a format that, unlike EXR, cannot be read a channel at a time
MAX_TILE = 2**27  # samples


@dataclass(frozen=True)
class Layer:
    """Channels that belong together, such as a render pass."""

    part: int
    name: str  # such as "ViewLayer.Combined". It is empty in a plain picture
    # Each one's index in the part, by the last word of its name in capitals.
    channels: dict[str, int]

    @property
    def last_word(self) -> str:
        return self.name.rpartition(".")[2].lower()


def list_layers(layers: list[Layer]) -> str:
    """The first few, for a message. One with no name is known by its channels."""
    return ", ".join(layer.name or " ".join(layer.channels) for layer in layers[:12])


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in reading into one line that names the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except PanFusionError as error:
        raise PanFusionError(f"cannot use {name}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # each decoder has its own family of errors
        raise PanFusionError(f"cannot read {name}: the file is damaged or cut off") from error


class ImageFile:
    def __init__(self, reader: oiio.ImageInput) -> None:
        self._reader = reader
        self.format: str = reader.format_name()
        self.parts: list[oiio.ImageSpec] = [reader.spec()]
        while self.format in ("openexr", "tiff") and reader.seek_subimage(len(self.parts), 0):
            if len(self.parts) == MAX_PARTS:
                raise PanFusionError(f"it has more than {MAX_PARTS} parts")
            self.parts.append(reader.spec())

    def layers(self) -> list[Layer]:
        found: dict[tuple[int, str], Layer] = {}
        # A TIFF's other pages are previews.
        largest = max(self.parts, key=lambda spec: spec.image_pixels())
        for part, spec in enumerate(self.parts):
            if spec.deep or (self.format == "tiff" and spec is not largest):
                continue
            part_name = spec.get_string_attribute("name") if len(self.parts) > 1 else ""
            for index, channel in enumerate(spec.channelnames):
                prefix, _, last = channel.rpartition(".")
                layer = found.setdefault((part, prefix), Layer(part, prefix or part_name, {}))
                layer.channels[last.upper()] = index
        if not found:
            raise PanFusionError("it is a deep image; flatten it first")
        return list(found.values())

    def size(self, layer: Layer) -> tuple[int, int]:
        """The width and height of what is shown.

        Only in an EXR can that differ from what is stored.
        """
        spec = self.parts[layer.part]
        return (
            (spec.full_width, spec.full_height)
            if self.format == "openexr"
            else (spec.width, spec.height)
        )

    def check_extent(self, layer: Layer) -> None:
        """Refuse a file that would take far more memory than its shown size needs."""
        spec = self.parts[layer.part]
        width, height = self.size(layer)
        if spec.width > 2 * width or spec.height > 2 * height or spec.depth > 1:
            raise PanFusionError("it stores far more pixels than it shows; crop it")
        if self.format != "openexr" and spec.nchannels > MAX_CHANNELS:
            raise PanFusionError(
                f"it has {spec.nchannels} channels, past the limit of {MAX_CHANNELS}"
            )
        if spec.tile_width * spec.tile_height * spec.nchannels > MAX_TILE:
            raise PanFusionError("its tiles are too large; save it as scanlines")

    def read(self, layer: Layer, indices: list[int]) -> np.ndarray:
        """(height, width, len(indices)).

        Unsigned 8 and 16 bits stay as they are, and all else becomes float32.
        """
        spec = self.parts[layer.part]
        kind = spec.format if spec.format.basetype in (oiio.UINT8, oiio.UINT16) else oiio.TypeFloat
        first = min(indices)
        last = max(indices)
        if last - first >= MAX_CHANNELS:
            return np.dstack([self.read(layer, [index]) for index in indices])
        self._reader.geterror()  # clears what looking for further parts left
        pixels = self._reader.read_image(layer.part, 0, first, last + 1, kind)
        if pixels is None or self._reader.has_error:
            raise EOFError(self._reader.geterror())
        if indices != list(range(first, last + 1)):
            pixels = pixels[..., np.subtract(indices, first)]
        if self.format != "openexr" or spec.roi == spec.roi_full:
            return pixels
        shown = np.zeros((spec.full_height, spec.full_width, len(indices)), pixels.dtype)
        both = oiio.intersection(spec.roi, spec.roi_full)
        if both.width > 0 and both.height > 0:
            shown[_window(both, spec.roi_full)] = pixels[_window(both, spec.roi)]
        return shown


def _window(inner: oiio.ROI, outer: oiio.ROI) -> tuple[slice, slice]:
    rows = slice(inner.ybegin - outer.ybegin, inner.yend - outer.ybegin)
    columns = slice(inner.xbegin - outer.xbegin, inner.xend - outer.xbegin)
    return rows, columns


@contextmanager
def open_image(data: bytes) -> Iterator[ImageFile | None]:
    """None if the bytes are in none of the formats that are read this way."""
    with tempfile.TemporaryDirectory() as folder:  # OpenImageIO's Python interface reads files only
        path = Path(folder, "picture")
        path.write_bytes(data)
        suffix = next(
            (one for one in _READERS if oiio.ImageInput.create(one).valid_file(str(path))), None
        )
        if suffix is None:
            yield None
            return
        options = oiio.ImageSpec()
        options.attribute("oiio:UnassociatedAlpha", 1)
        reader = oiio.ImageInput.open(str(path.rename(path.with_suffix(f".{suffix}"))), options)
        if reader is None:
            raise EOFError(oiio.geterror())
        try:
            yield ImageFile(reader)
        finally:
            reader.geterror()  # or OpenImageIO would print it
            reader.close()
