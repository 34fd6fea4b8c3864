"""Decodes a picture to linear Rec.709 light.

OpenImageIO reads all that it can. Pillow reads AVIF, GIF, TGA, WebP, CMYK and Lab TIFF, and JPEG:
OpenImageIO's wheels lack some of those, miss a WebP's rotation and a CMYK profile, and cut a JPEG's
gain map short.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import OpenImageIO as oiio
from PIL import ExifTags, Image, IptcImagePlugin

from ..errors import PanFusionError
from ..imaging import sphere
from ..imaging.color import from_srgb8, to_linear
from . import profiles
from .gain_map import apply_gain_map
from .opening import ImageFile, Layer, list_layers, open_image
from .tags import Tags, as_text, from_radiance, from_spec, from_xmp

_BY_PILLOW = ["JPEG", "WEBP", "AVIF", "GIF", "TGA", "TIFF"]
# What renderers call the picture.
_BEAUTY = ("", "rgb", "rgba", "combined", "beauty", "image", "color", "colour")
_IPTC_NOTICE = (2, 116)
_HALF_MAX = 65_504


@dataclass(frozen=True)
class Decoded:
    linear: np.ndarray  # (height, width, 3) float32, as it is stored
    has_range: bool  # whether its format can hold light above white


@dataclass(frozen=True)
class Opened:
    """A picture whose pixels have not been read yet."""

    width: int
    height: int
    orientation: int  # EXIF's, from 1 to 8
    tags: Tags
    decode: Callable[[], Decoded]


def _blacken_transparent(linear: np.ndarray, alpha: np.ndarray) -> None:
    """Whatever is stored under it. An alpha that is 0 everywhere is taken to be unused."""
    if alpha.any() and not alpha.all():
        linear[alpha == 0] = 0


def _colour_channels(layer: Layer) -> list[int]:
    """Three of colour, or one of grey. Empty if the layer is no picture."""
    channels = {
        name[:1] if name in ("RED", "GREEN", "BLUE") else name: i
        for name, i in layer.channels.items()
    }
    if channels.keys() >= set("RGB"):
        return [channels[name] for name in "RGB"]
    grey = [index for name, index in channels.items() if name not in ("A", "Z")]
    return grey if len(grey) == 1 and layer.last_word not in ("depth", "mist") else []


def _picture_layer(layers: list[Layer]) -> Layer:
    """The finished picture among a render's passes."""
    pictures = [layer for layer in layers if _colour_channels(layer)]
    pictures = [layer for layer in pictures if len(_colour_channels(layer)) == 3] or pictures
    beauties = [layer for layer in pictures if layer.last_word in _BEAUTY]
    finals = [layer for layer in beauties if layer.name in ("", "Composite.Combined")]
    candidates = finals[:1] or beauties or pictures
    if len(candidates) != 1:
        names = list_layers(candidates or layers)
        raise PanFusionError(
            f"it has no single picture among {names}; save the one you mean by itself"
        )
    return candidates[0]


def _from_integers(pixels: np.ndarray, profile: bytes | None, gamma: float) -> np.ndarray:
    """`gamma` is what a PNG states, or 0. Programs state 2.2 when they mean sRGB."""
    if profile and pixels.dtype == np.uint8:
        return from_srgb8(np.asarray(profiles.image_to_srgb(Image.fromarray(pixels), profile)))
    white = np.iinfo(pixels.dtype).max
    levels = np.arange(white + 1) / white
    if not profile:
        table = levels**gamma if gamma and abs(gamma - 2.2) > 0.1 else to_linear(levels)
        return table.astype(np.float32)[pixels]
    linear = np.empty(pixels.shape, np.float32)
    for rows in sphere.bands(len(pixels)):
        linear[rows] = to_linear(profiles.deep_to_srgb(pixels[rows] / np.float32(white), profile))
    return linear


def _to_rec709(spec: oiio.ImageSpec, tags: Tags, profile: bytes | None) -> np.ndarray:
    """The matrix for a picture of floats."""
    primaries = spec.getattribute("chromaticities") or profiles.NAMED_PRIMARIES.get(
        tags.get("colorInteropID", "")
    )
    if "PRIMARIES" in tags:
        stated = [float(word) for word in tags["PRIMARIES"].split()]
        primaries = stated if all(stated) else None  # some programs write zeros
    if primaries:
        return profiles.from_primaries(primaries)
    return profiles.from_profile(profile) if profile else np.eye(3)


def _decode_layer(file: ImageFile, layer: Layer, tags: Tags) -> Decoded:
    spec = file.parts[layer.part]
    stated = spec.getattribute("ICCProfile")
    profile = None if stated is None else bytes(stated)
    is_float = spec.format.basetype in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)
    colours = _colour_channels(layer)
    alpha = [layer.channels["A"]] if "A" in layer.channels and not is_float else []
    stored = file.read(layer, colours + alpha)
    pixels = stored[..., :3] if len(colours) == 3 else stored[..., [0, 0, 0]]
    if not is_float:
        if pixels.dtype == np.float32:  # it has 32 bits, or a sign
            pixels = np.rint(pixels.clip(0, 1) * 65_535).astype(np.uint16)
        is_linear = file.format == "png" and spec.get_string_attribute(
            "oiio:ColorSpace"
        ).startswith("lin")
        linear = _from_integers(
            pixels, profile, 1 if is_linear else spec.get_float_attribute("oiio:Gamma")
        )
        if alpha:
            _blacken_transparent(linear, stored[..., -1])
        return Decoded(linear, has_range=False)

    exposure = float(tags.get("EXPOSURE", 1))
    if not 0 < exposure < np.inf:
        raise PanFusionError(f"it states an exposure of {exposure:g}")
    matrix = _to_rec709(spec, tags, profile)
    is_rec709 = np.allclose(matrix, np.eye(3), atol=3e-3)
    linear = np.ascontiguousarray(pixels)
    for rows in sphere.bands(len(linear)):
        # A sun may have overflowed a half float.
        band = np.nan_to_num(linear[rows], posinf=_HALF_MAX, neginf=0)
        if not is_rec709:
            band = band @ matrix.T
        linear[rows] = band.clip(0) / np.float32(exposure)
    return Decoded(linear, has_range=True)


def _open_layer(file: ImageFile, data: bytes) -> Opened:
    layer = _picture_layer(file.layers())
    file.check_extent(layer)
    spec = file.parts[layer.part]
    tags = from_spec(spec)
    if file.format == "hdr":
        tags |= from_radiance(data)
        if "xyze" in tags.get("FORMAT", ""):
            raise PanFusionError("it holds XYZ colours; save it as RGB")
    width, height = file.size(layer)
    orientation = spec.get_int_attribute("Orientation", 1)
    return Opened(width, height, orientation, tags, lambda: _decode_layer(file, layer, tags))


def _open_with_pillow(data: bytes) -> Opened:
    try:
        image = Image.open(io.BytesIO(data), formats=_BY_PILLOW)
    except Image.UnidentifiedImageError as error:
        raise PanFusionError(
            "it is not an EXR, .hdr, JPEG, PNG, TIFF, WebP, AVIF, BMP, GIF, TGA, PFM or PPM"
        ) from error
    except Image.DecompressionBombError as error:
        raise PanFusionError("it is past the limit of 16384 x 8192 pixels") from error
    exif = image.getexif()
    tags = from_xmp(image.info.get("xmp", b""))
    # As Pillow has decoded it.
    notice = str(exif.get(ExifTags.Base.Copyright, "")).encode("latin-1", "replace")
    tags["Copyright"] = tags.get("dc:rights") or as_text(notice)
    with suppress(SyntaxError, OSError, IndexError):  # the picture is good all the same
        stated = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_NOTICE)
        tags["IPTC:CopyrightNotice"] = as_text(stated) if isinstance(stated, bytes) else ""

    def decode() -> Decoded:
        linear = from_srgb8(
            np.asarray(profiles.image_to_srgb(image, image.info.get("icc_profile")))
        )
        if image.has_transparency_data:
            _blacken_transparent(linear, np.asarray(image.convert("RGBA").getchannel("A")))
        return Decoded(
            linear, has_range=image.format in ("JPEG", "MPO") and apply_gain_map(linear, data)
        )

    # Pillow turns a TIFF upright by itself.
    orientation = 1 if image.format == "TIFF" else exif.get(ExifTags.Base.Orientation, 1)
    return Opened(image.width, image.height, orientation, tags, decode)


@contextmanager
def open_picture(data: bytes) -> Iterator[Opened]:
    with open_image(data) as file:
        if file is None or file.parts[0].get_string_attribute("tiff:ColorSpace") in (
            "CMYK",
            "CIELAB",
        ):
            yield _open_with_pillow(data)
        else:
            yield _open_layer(file, data)
