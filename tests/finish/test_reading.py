"""Files that hold more than plain pixels: passes, windows, exposures, gain maps and photo-sphere
tags.
"""

import struct

import numpy as np
import OpenImageIO as oiio
import pytest
from panfusion_backend.tasks.requests import GenerateRequest
from PIL import Image
from support import by_oiio, encoded, exr_bytes, swapped_profile, window

from panfusion.errors import PanFusionError
from panfusion.formats.export import encode_hdr
from panfusion.formats.pictures import check_picture, decode_picture
from panfusion.imaging import sphere
from panfusion.imaging.color import from_srgb8, to_srgb8

HDRI = (3 * (sphere.directions(32) + 1.1)).astype(np.float32)
FLAT = np.full((32, 64), 0.5, np.float32)


def planes(prefix="", pixels=HDRI):
    return {prefix + name: pixels[..., index] for index, name in enumerate("RGB")}


def exposed(*lines):
    magic, rest = encode_hdr(HDRI * 8, {}).split(b"\n", 1)
    return b"\n".join([magic, *lines, rest])


TO_ACESCG = np.array(
    [(0.6131, 0.3395, 0.0474), (0.0702, 0.9164, 0.0134), (0.0206, 0.1096, 0.8698)], np.float32
)
SAVED = {
    "passes": lambda: exr_bytes(
        ("", planes("L.AO.", HDRI * 0) | planes("L.Combined.") | {"L.Depth.Z": FLAT})
    ),
    "composited": lambda: exr_bytes(
        ("", planes("A.Combined.", HDRI * 0) | planes("Composite.Combined."))
    ),
    "depth part first": lambda: exr_bytes(("depth", {"Z": FLAT}), ("colour", planes())),
    "a part for each pass": lambda: exr_bytes(("albedo", planes("", HDRI * 0)), ("rgba", planes())),
    "overscan": lambda: exr_bytes(
        ("", planes("", np.pad(HDRI, ((2, 2), (4, 4), (0, 0))))),
        dataWindow=window((-4, -2), (67, 33)),
        displayWindow=window((0, 0), (63, 31)),
    ),
    "a named colour space": lambda: exr_bytes(
        ("", planes("", HDRI @ TO_ACESCG.T)), colorInteropID="lin_ap1_scene"
    ),
    "an exposure": lambda: exposed(b"EXPOSURE=8"),
    "two exposures": lambda: exposed(b"EXPOSURE=2", b"EXPOSURE= 4.0e0"),
    "BigTIFF": lambda: by_oiio(HDRI, "tif", **{"tiff:bigtiff": 1}),
    "floats with a profile": lambda: by_oiio(HDRI[..., ::-1], "tif", ICCProfile=swapped_profile()),
    "PFM": lambda: b"PF\n64 32\n-1.0\n" + HDRI[::-1].astype("<f4").tobytes(),
}


@pytest.mark.parametrize("how", SAVED)
def test_an_hdri_reads_the_same_however_it_was_saved(how):
    picture = decode_picture(SAVED[how](), panorama=True)
    assert picture.is_hdr
    np.testing.assert_allclose(picture.linear, HDRI, atol=0.12 if "colour space" in how else 0.04)


def test_grey_floats_keep_their_range_and_grey_16_bits_their_level():
    floats = b"Pf\n64 32\n1.0\n" + HDRI[::-1, :, 2].astype(">f4").tobytes()
    np.testing.assert_array_equal(decode_picture(floats).linear, HDRI[..., [2, 2, 2]])
    integers = b"P5 64 32 65535\n" + np.full((32, 64), 13107, ">u2").tobytes()
    np.testing.assert_allclose(decode_picture(integers).linear, 0.0331, rtol=0.01)


def test_a_render_of_a_region_lies_where_it_was_rendered():
    windows = {"dataWindow": window((10, 4), (29, 19)), "displayWindow": window((0, 0), (63, 31))}
    want = np.zeros_like(HDRI)
    want[4:20, 10:30] = HDRI[4:20, 10:30]
    got = decode_picture(exr_bytes(("", planes("", HDRI[4:20, 10:30])), **windows), panorama=True)
    np.testing.assert_array_equal(got.linear, want)


def test_a_clipped_picture_that_was_saved_as_floats_is_not_taken_for_an_hdri():
    assert not decode_picture(exr_bytes(("", planes("", (HDRI / 5).clip(0, 1))))).is_hdr
    assert decode_picture(exr_bytes(("", planes("", HDRI / 100)))).is_hdr


def test_what_holds_no_single_picture_is_refused(tmp_path):
    spec = oiio.ImageSpec(64, 32, 4, "float")
    spec.deep = True
    assert oiio.ImageBuf(spec).write(str(tmp_path / "deep.exr"))
    for data, cause in (
        ((tmp_path / "deep.exr").read_bytes(), "deep image"),
        (
            exr_bytes(
                ("", planes("", np.tile(HDRI, (1, 3, 1)))), displayWindow=window((0, 0), (63, 31))
            ),
            "crop it",
        ),
        (exr_bytes(("", {"Z": FLAT})), "no single picture among Z"),
        (
            exr_bytes(("", planes("Back.Combined.") | planes("Front.Combined."))),
            "Back.Combined, Front.Combined",
        ),
    ):
        with pytest.raises(PanFusionError, match=cause):
            check_picture(data, "a.exr", panorama=True)


def xmp(prefix, namespace, tags, *, as_elements=False):
    pairs = [(f"{prefix}:{name}", value) for name, value in tags.items()]
    attributes = "" if as_elements else " ".join(f'{name}="{value}"' for name, value in pairs)
    elements = "".join(f"<{name}>{value}</{name}>" for name, value in pairs) if as_elements else ""
    rdf = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
    description = (
        f'<rdf:Description xmlns:{prefix}="{namespace}" {attributes}>{elements}</rdf:Description>'
    )
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {rdf}>{description}</rdf:RDF></x:xmpmeta>'.encode()


def segment(marker, content):
    return marker + struct.pack(">H", len(content) + 2) + content


CURVE = {"Version": "1.0", "GainMapMin": 0, "GainMapMax": 14, "OffsetSDR": 0, "OffsetHDR": 0}
FRACTIONS = struct.pack(">14I", *(part for value in (0, 14, 0, 14, 1, 0, 0) for part in (value, 1)))
GAIN_MAPS = {
    "Ultra HDR": segment(
        b"\xff\xe1",
        b"http://ns.adobe.com/xap/1.0/\0"
        + xmp("hdrgm", "http://ns.adobe.com/hdr-gain-map/1.0/", CURVE),
    ),
    "ISO": segment(b"\xff\xe2", b"urn:iso:std:iso:ts:21496:-1\0" + bytes(5) + FRACTIONS),
}


@pytest.mark.parametrize("kind", GAIN_MAPS)
def test_a_gain_map_gives_a_jpeg_its_sun(kind):
    base = np.full((64, 128, 3), 128, np.uint8)
    gains = np.zeros((32, 64), np.uint8)
    gains[8:16, 8:16] = 255
    pair = encoded(base, "MPO", save_all=True, append_images=[Image.fromarray(gains)], quality=100)
    second = pair.rindex(b"\xff\xd8\xff") + 2
    picture = decode_picture(pair[:second] + GAIN_MAPS[kind] + pair[second:], panorama=True)
    assert picture.is_hdr
    np.testing.assert_allclose(
        picture.linear[[50, 24], [100, 24]] / from_srgb8(base)[0, 0], [[1] * 3, [2**14] * 3], 0.01
    )
    assert not decode_picture(pair).is_hdr  # a stereo pair


def tagged(pixels, kind="JPEG", *, as_elements=False, **tags):
    packet = xmp(
        "GPano", "http://ns.google.com/photos/1.0/panorama/", tags, as_elements=as_elements
    )
    return encoded(pixels, kind, xmp=packet, quality=98)


def compass(rays):
    """Each pixel's colour says which way it looks."""
    return to_srgb8(0.5 + 0.4 * rays)


@pytest.mark.parametrize("as_elements", [False, True])
@pytest.mark.parametrize(
    ("pitch", "roll", "forward", "up"),
    [
        (30, 0, (0.866, 0, 0.5), (-0.5, 0, 0.866)),
        (0, 90, (1, 0, 0), (0, -1, 0)),
        (90, 90, (0, 0, 1), (0, -1, 0)),
    ],
)
def test_a_tilted_camera_is_levelled(pitch, roll, forward, up, as_elements):
    seen = compass(sphere.directions(64) @ np.array([forward, np.cross(up, forward), up]))
    data = tagged(seen, as_elements=as_elements, PosePitchDegrees=pitch, PoseRollDegrees=roll)
    np.testing.assert_allclose(
        decode_picture(data, panorama=True).linear, 0.5 + 0.4 * sphere.directions(64), atol=0.03
    )


def cropped(left, top, width, height, scale=1):
    names = ("CroppedAreaLeft", "CroppedAreaTop", "CroppedAreaImageWidth", "CroppedAreaImageHeight")
    sizes = dict(zip(names, (left, top, width, height), strict=True)) | {
        "FullPanoWidth": 256,
        "FullPanoHeight": 128,
    }
    return {f"{name}Pixels": scale * size for name, size in sizes.items()}


@pytest.mark.parametrize(
    ("left", "top", "width", "height", "scale"),
    [(64, 32, 128, 64, 1), (0, 25, 256, 103, 1), (200, 10, 100, 80, 1), (0, 25, 256, 103, 4)],
)
def test_a_part_of_a_sphere_is_placed_and_the_rest_filled(left, top, width, height, scale):
    whole = compass(sphere.directions(128))
    part = np.s_[top : top + height, (left + np.arange(width)) % 256]
    linear = decode_picture(
        tagged(whole[part], **cropped(left, top, width, height, scale)), panorama=True
    ).linear
    np.testing.assert_allclose(linear[part], from_srgb8(whole)[part], atol=0.03)
    assert linear.min() > 0.08
    assert np.abs(np.diff(linear, axis=0)).max() < 0.12


def test_the_filling_keeps_the_horizon_and_adds_no_light():
    part = np.full((64, 128, 3), (90, 120, 180), np.uint8)
    part[32:] = (60, 90, 40)
    part[:8, :30] = 255
    linear = decode_picture(tagged(part, **cropped(64, 32, 128, 64)), panorama=True).linear
    np.testing.assert_allclose(linear[[50, 80], 0], from_srgb8(part[[20, 50], 60]), atol=0.02)
    assert linear[:24].max() < 0.7


def test_tags_that_no_longer_fit_are_ignored_and_impossible_ones_refused():
    whole = compass(sphere.directions(128))
    stale = decode_picture(tagged(whole, **cropped(0, 25, 256, 103)), panorama=True)
    np.testing.assert_allclose(stale.linear, from_srgb8(whole), atol=0.03)
    for tags, cause in (
        (cropped(0, 100, 128, 64), "beyond the sphere"),
        ({"ProjectionType": "cylindrical"}, "must be equirectangular"),
        ({"PosePitchDegrees": "nan"}, "not a number"),
    ):
        with pytest.raises(PanFusionError, match=cause):
            check_picture(tagged(whole, **tags), "a.jpg", panorama=True)


def test_a_mask_is_levelled_with_the_picture_that_it_was_painted_on(runner):
    image = tagged(compass(sphere.directions(64)), PosePitchDegrees=45)
    mask = np.zeros((64, 128), np.uint8)
    mask[26:38, 58:70] = 255
    painted = [
        runner.run(
            GenerateRequest(prompt="a city", image=image, mask=encoded(mask), seed=seed, steps=2)
        )
        for seed in (1, 2)
    ]
    changed = (painted[0].radiance != painted[1].radiance).any(-1)
    assert np.flatnonzero(changed.any(1)).mean() == pytest.approx(16, abs=2)
