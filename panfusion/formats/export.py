"""Writes results. Every format carries the header."""

import io
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import OpenEXR
from PIL import Image, PngImagePlugin

from ..imaging import sphere
from ..imaging.color import REC709, to_srgb8

SHOULDER = 0.7  # linear: tone mapping leaves what is darker alone

# (yaw, pitch) of each face, as OpenGL, Direct3D and Unity lay a cube map out: +Y is up, and +Z the
# panorama's middle.
FACES = {"px": (90, 0), "nx": (-90, 0), "py": (0, 90), "ny": (0, -90), "pz": (0, 0), "nz": (180, 0)}

Header = dict[str, str]


def shorten(radiance: np.ndarray) -> np.ndarray:
    """Round float32 in place to a half float's precision, but not to its range.

    Its EXR shrinks eightfold.
    """
    assert radiance.dtype == np.float32
    bits = radiance.view(np.uint32)
    bits += np.uint32(1 << 12)
    bits &= np.uint32(0xFFFF_E000)
    return radiance


def encode_exr(radiance: np.ndarray, header: Header) -> bytes:
    """In full floats, since a sun can be brighter than a half float, and with ZIP, which every
    reader takes.
    """
    OpenEXR.set_global_thread_count(os.cpu_count() or 1)
    fixed = {
        "compression": OpenEXR.ZIP_COMPRESSION,
        "type": OpenEXR.scanlineimage,
        "chromaticities": REC709,
    }
    attributes = {f"panfusion:{key}": value for key, value in header.items()}
    stream = io.BytesIO()
    OpenEXR.File(fixed | attributes, {"RGB": np.ascontiguousarray(radiance, np.float32)}).write(
        stream
    )
    return stream.getvalue()


def encode_hdr(radiance: np.ndarray, header: Header) -> bytes:
    import OpenImageIO as oiio

    # OpenImageIO's Python interface writes files only.
    with tempfile.TemporaryDirectory() as folder:
        output = oiio.ImageOutput.create("hdr")
        path = Path(folder, "result.hdr")
        spec = oiio.ImageSpec(radiance.shape[1], len(radiance), 3, oiio.FLOAT)
        if not (
            output.open(str(path), spec)
            and output.write_image(np.ascontiguousarray(radiance))
            and output.close()
        ):
            raise OSError(output.geterror())
        magic, rest = path.read_bytes().split(b"\n", 1)
    # In short comments, since some readers take 128 bytes of a line at a time.
    text = json.dumps(header)
    comments = "".join(f"\n# {text[start : start + 100]}" for start in range(0, len(text), 100))
    return magic + comments.encode() + b"\n" + rest


def tone_map(radiance: np.ndarray) -> Image.Image:
    """8-bit sRGB at the same exposure, easing into white."""
    pixels = np.empty(radiance.shape, np.uint8)
    for rows in sphere.bands(len(radiance)):
        above = (radiance[rows] - SHOULDER).clip(0) / (1 - SHOULDER)
        pixels[rows] = to_srgb8(
            np.minimum(radiance[rows], SHOULDER) + (1 - SHOULDER) * np.tanh(above)
        )
    return Image.fromarray(pixels)


def _xmp(width: int, height: int, header: Header) -> bytes:
    """The header and, for a panorama, the photo-sphere tags that make viewers show it as one."""
    tags = {"xmlns:panfusion": "urn:panfusion:1", "rdf:about": ""}
    tags |= {
        f"panfusion:{key}": re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", value)
        for key, value in header.items()
    }
    if width == 2 * height:
        facts: dict[str, object] = {"ProjectionType": "equirectangular", "UsePanoramaViewer": True}
        for name in ("FullPano", "CroppedAreaImage"):
            facts |= {f"{name}WidthPixels": width, f"{name}HeightPixels": height}
        facts |= {"CroppedAreaLeftPixels": 0, "CroppedAreaTopPixels": 0}
        tags |= {"xmlns:GPano": "http://ns.google.com/photos/1.0/panorama/"}
        tags |= {f"GPano:{key}": str(value) for key, value in facts.items()}
    root = ElementTree.Element("x:xmpmeta", {"xmlns:x": "adobe:ns:meta/"})
    graph = ElementTree.SubElement(
        root, "rdf:RDF", {"xmlns:rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#"}
    )
    ElementTree.SubElement(graph, "rdf:Description", tags)
    return ElementTree.tostring(root, "unicode").encode()


def encode_png(radiance: np.ndarray, header: Header) -> bytes:
    image = tone_map(radiance)
    chunks = PngImagePlugin.PngInfo()
    stream = io.BytesIO()
    chunks.add_itxt("XML:com.adobe.xmp", _xmp(*image.size, header))
    image.save(stream, "PNG", pnginfo=chunks, compress_level=3)
    return stream.getvalue()


def encode_jpeg(radiance: np.ndarray, header: Header) -> bytes:
    image = tone_map(radiance)
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=95, subsampling=0, xmp=_xmp(*image.size, header))
    return stream.getvalue()


ENCODERS: dict[str, Callable[[np.ndarray, Header], bytes]] = {
    "exr": encode_exr,
    "hdr": encode_hdr,
    "png": encode_png,
    "jpg": encode_jpeg,
}


def cube_faces(radiance: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Six faces, a quarter as wide as the panorama.

    Four samples a pixel, so that a small sun is not missed.
    """
    from ..imaging.warp import View, look

    side = radiance.shape[1] // 4
    for name, (yaw, pitch) in FACES.items():
        rays = View(yaw, pitch, 90, side, side).rays()
        face = np.zeros((side, side, 3), np.float32)
        right = (rays[0, 1] - rays[0, 0]) / 4
        down = (rays[1, 0] - rays[0, 0]) / 4
        for rows, x, y in product(sphere.bands(side), (-1, 1), (-1, 1)):
            face[rows] += look(radiance, rays[rows] + x * right + y * down) / 4
        yield name, face
