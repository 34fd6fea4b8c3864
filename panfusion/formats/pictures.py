"""Reads panoramas, photographs and masks as linear Rec.709 light."""

import io
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
from PIL import ExifTags, Image, ImageCms, ImageOps

from .. import sphere
from ..color import LUMA, REC709, from_srgb8, rgb_to_xyz, to_linear, to_srgb
from ..errors import PanFusionError
from ..resize import resample, resize

MAX_WIDTH = 16_384
MAX_PIXELS = int(1.02 * MAX_WIDTH**2 / 2)
MIN_HEIGHT = 32
OFF_RATIO = 0.02  # how far from 2:1 a panorama may be

# The formats that can hold more than the 8 bits that Pillow reads.
_DEEP = {b"v/1\x01": ".exr", b"#?RA": ".hdr", b"#?RG": ".hdr", b"\x89PNG": ".png", b"II*\0": ".tif", b"MM\0*": ".tif"}
_PLAIN = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "GIF", "TGA", "PPM"]
_LATTICE = 52  # nodes along each side of a profile's table: every fifth 8-bit level


@dataclass(frozen=True)
class Picture:
    linear: np.ndarray  # (height, width, 3) float32
    is_hdr: bool
    header: dict[str, str]  # what an EXR of ours records


def _check_size(width: int, height: int, turned: bool, panorama: bool) -> None:
    width, height = (height, width) if turned else (width, height)
    if width * height > MAX_PIXELS:
        raise PanFusionError(f"it is {width} x {height}, past the limit of {MAX_WIDTH} x {MAX_WIDTH // 2} pixels")
    if panorama and abs(width - 2 * height) > max(2, OFF_RATIO * width):
        raise PanFusionError(f"it is {width} x {height}, and a 360° panorama is twice as wide as it is high")
    if min(width, height) < MIN_HEIGHT:
        raise PanFusionError(f"it is {width} x {height}, and each side must have {MIN_HEIGHT} pixels")


def _to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if not profile:
        return image.convert("RGB")
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    mode = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip())
    if mode is None or (mode == "CMYK") != (image.mode == "CMYK"):  # left over from before a conversion
        return image.convert("RGB")
    converted = ImageCms.profileToProfile(image.convert(mode), source, ImageCms.createProfile("sRGB"), outputMode="RGB")
    assert converted is not None
    return converted


def _through_profile(encoded: np.ndarray, profile: bytes) -> np.ndarray:
    """Pillow converts 8 bits only. So it converts a lattice of colours, and deeper ones are read between those."""
    import torch

    lattice = np.stack(np.meshgrid(*[np.arange(_LATTICE, dtype=np.uint8) * 5] * 3, indexing="ij"), -1)
    table = np.asarray(_to_srgb(Image.fromarray(lattice.reshape(_LATTICE, -1, 3)), profile), np.float32) / 255
    volume = torch.from_numpy(table).view(*lattice.shape).permute(3, 2, 1, 0)[None]
    read = torch.nn.functional.grid_sample(volume, torch.from_numpy(encoded * 2 - 1)[None, None], align_corners=True)
    return read[0, :, 0].permute(1, 2, 0).numpy()


def _without_alpha(linear: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """What is wholly transparent is black, whatever is stored under it."""
    return np.multiply(linear, alpha[..., None] > 0, out=linear) if alpha.any() and not alpha.all() else linear


def _read_plain(image: Any) -> Picture:
    image = ImageOps.exif_transpose(image)
    linear = from_srgb8(np.asarray(_to_srgb(image, image.info.get("icc_profile"))))
    if image.has_transparency_data:
        linear = _without_alpha(linear, np.asarray(image.convert("RGBA").getchannel("A")))
    return Picture(linear, False, {})


def _read_deep(image: Any) -> Picture:
    spec = image.spec()
    if not image.read(force=True):
        raise EOFError(image.geterror())
    upright: Any = oiio.ImageBufAlgo.reorient(image) if image.orientation > 1 else image
    colours = (0, 1, 2) if spec.nchannels >= 3 else (0, 0, 0)
    whole = upright.roi
    pixels = np.empty((whole.height, whole.width, 3), np.float32)
    is_float = spec.format.basetype in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)
    profile = spec.getattribute("ICCProfile")
    for rows in sphere.bands(whole.height):
        band = oiio.ROI(whole.xbegin, whole.xend, whole.ybegin + rows.start, whole.ybegin + rows.stop)
        part = upright.get_pixels(oiio.FLOAT, band)[..., colours]
        if not is_float:
            part = to_linear(part if profile is None else _through_profile(part, bytes(profile)))
        # A sun that overflowed a half float is infinite.
        pixels[rows] = np.nan_to_num(part, posinf=65_504, neginf=0)
    if (primaries := spec.getattribute("chromaticities")) and not np.allclose(primaries, REC709, atol=1e-3):
        pixels = pixels @ (np.linalg.inv(rgb_to_xyz(REC709)) @ rgb_to_xyz(primaries)).T.astype(np.float32)
    if spec.alpha_channel >= 0 and not is_float:
        alpha: Any = oiio.ImageBufAlgo.channels(upright, (spec.alpha_channel,)).get_pixels()
        pixels = _without_alpha(pixels, alpha[..., 0])
    # An 8-bit picture that was only saved as floats has a plateau at white, and nothing above it.
    is_clipped = not is_float or (pixels.max() < 1.01 and (pixels > 0.99).mean() > 5e-4)
    ours = {one.name.removeprefix("panfusion:"): one.value for one in spec.extra_attribs if "panfusion:" in one.name}
    return Picture(pixels.clip(0, 1 if is_clipped else None, out=pixels), not is_clipped, ours)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except PanFusionError as error:
        raise PanFusionError(f"cannot use {name}: {error}") from error
    except Image.DecompressionBombError as error:
        raise PanFusionError(
            f"cannot use {name}: it is past the limit of {MAX_WIDTH} x {MAX_WIDTH // 2} pixels"
        ) from error
    except Image.UnidentifiedImageError as error:
        raise PanFusionError(f"cannot read {name}: it is not an EXR, .hdr, JPEG, PNG, TIFF, WebP or AVIF") from error
    except MemoryError:
        raise
    except Exception as error:  # each decoder has its own family of errors
        raise PanFusionError(f"cannot read {name}: the file is damaged or cut off") from error


@contextmanager
def _opened(data: bytes, name: str, panorama: bool) -> Iterator[Callable[[], Picture]]:
    """Check a picture's size, and give the function that reads its pixels."""
    with _blaming(name), warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        if suffix := _DEEP.get(data[:4]):
            Path(folder, f"picture{suffix}").write_bytes(data)  # OpenImageIO's Python interface reads files only
            (options := oiio.ImageSpec()).attribute("oiio:UnassociatedAlpha", 1)
            deep = oiio.ImageBuf(str(Path(folder, f"picture{suffix}")), 0, 0, options)
            try:
                if not deep.spec().width:
                    raise EOFError(deep.geterror())
                _check_size(deep.spec().width, deep.spec().height, deep.orientation > 4, panorama)
                if deep.nativespec().format.size() > 1:
                    yield lambda: _read_deep(deep)
                    return
            finally:
                deep.clear()
        image = Image.open(io.BytesIO(data), formats=_PLAIN)
        if not suffix:
            _check_size(*image.size, image.getexif().get(ExifTags.Base.Orientation, 1) > 4, panorama)
        yield lambda: _read_plain(image)


def check_picture(data: bytes, name: str, *, panorama: bool) -> None:
    """Refuse a picture of the wrong kind or size, without decoding it."""
    with _opened(data, name, panorama):
        pass


def decode_picture(data: bytes, name: str = "the picture", *, panorama: bool = False) -> Picture:
    """Any picture, upright. A `panorama` that is a little off 2:1 is stretched to it."""
    with _opened(data, name, panorama) as read:
        picture = read()
    if not panorama:
        return picture
    linear = resize(picture.linear, min(2 * round(picture.linear.shape[1] / 2), MAX_WIDTH))
    return Picture(linear if picture.is_hdr else linear.clip(0, 1, out=linear), picture.is_hdr, picture.header)


def decode_mask(data: bytes, name: str = "the mask") -> np.ndarray:
    """A 2:1 picture that is white where to repaint, as an (h, 2h, 1) map from 0 to 1."""
    with _opened(data, name, True) as read:
        mask = to_srgb(read().linear @ LUMA).astype(np.float32)[..., None]
        if mask.max() < 0.2:
            raise PanFusionError("it marks nothing; paint it white where the panorama is to change")
    if mask.shape[1] != 2 * len(mask):
        mask = resample(mask, 2 * len(mask), Image.Resampling.NEAREST)
    return ((mask / mask.max() - 0.1) / 0.8).clip(0, 1)  # a JPEG's black is not quite black
