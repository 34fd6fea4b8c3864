"""Panoramas as people have them, and the formats that results are written in."""

import io
import json
import struct
from xml.etree import ElementTree

import numpy as np
import OpenEXR
import pytest
from panfusion_backend.tasks.requests import GenerateRequest
from PIL import Image, ImageOps, PngImagePlugin
from support import by_oiio, encoded, read_exr, swapped_profile

from panfusion.errors import PanFusionError
from panfusion.formats.export import ENCODERS, FACES, cube_faces, encode_exr
from panfusion.formats.pictures import check_picture, decode_mask, decode_picture
from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA, from_srgb8, to_linear, to_srgb8
from panfusion.imaging.resize import resize
from panfusion.imaging.warp import View
from panfusion.runtime.files import write

PROMPT = '夜 🌙 "quoted" <b>&amp; \\n ' * 30
CLEAN = np.rint(40 + 85 * (sphere.directions(64) + 1)).astype(np.uint8)


def turned(kind):
    (exif := Image.Exif())[0x0112] = 6
    return encoded(np.rot90(CLEAN), kind, exif=exif, **{"quality": 98} if kind != "TIFF" else {})


def with_gamma(png, gamma):
    stream = io.BytesIO()
    PngImagePlugin.putchunk(stream, b"gAMA", struct.pack(">I", round(100_000 / gamma)))
    return png[:33] + stream.getvalue() + png[png.index(b"IDAT") - 4 :]


DEEP = CLEAN.astype(np.uint16) * 257
SAVED = {
    "JPEG": lambda: encoded(CLEAN, "JPEG", quality=98),
    "WebP": lambda: encoded(CLEAN, "WEBP", lossless=True),
    "alpha": lambda: encoded(Image.fromarray(CLEAN).convert("RGBA")),
    "half transparent": lambda: encoded(np.dstack([CLEAN, np.full((64, 128), 128, np.uint8)])),
    "palette": lambda: encoded(Image.fromarray(CLEAN).quantize()),
    "CMYK JPEG": lambda: encoded(Image.fromarray(CLEAN).convert("CMYK"), "JPEG", quality=98),
    "CMYK TIFF": lambda: encoded(Image.fromarray(CLEAN).convert("CMYK"), "TIFF"),
    "16-bit PNG": lambda: by_oiio(DEEP, "png"),
    "16-bit TIFF with alpha": lambda: by_oiio(
        np.dstack([DEEP, np.full((64, 128), 65535, np.uint16)]), "tif"
    ),
    "16-bit BigTIFF": lambda: by_oiio(DEEP, "tif", **{"tiff:bigtiff": 1}),
    "10-bit PPM": lambda: b"P6 128 64 1020\n" + (CLEAN.astype(int) * 4).astype(">u2").tobytes(),
    "linear PNG": lambda: with_gamma(
        by_oiio(np.rint(from_srgb8(CLEAN) * 65535).astype(np.uint16), "png"), 1
    ),
    "AVIF": lambda: encoded(CLEAN, "AVIF", quality=100, subsampling="4:4:4"),
    "a preview first": lambda: encoded(
        CLEAN[::2, ::2], "TIFF", save_all=True, append_images=[Image.fromarray(CLEAN)]
    ),
    "BMP": lambda: encoded(CLEAN, "BMP"),
    "TGA": lambda: encoded(CLEAN, "TGA"),
    "turned WebP": lambda: turned("WEBP"),
    "a profile": lambda: encoded(CLEAN[..., ::-1], icc_profile=swapped_profile()),
    "16 bits and a profile": lambda: by_oiio(DEEP[..., ::-1], "tif", ICCProfile=swapped_profile()),
    "turned JPEG": lambda: turned("JPEG"),
    "turned PNG": lambda: turned("PNG"),
    "turned TIFF": lambda: turned("TIFF"),
    "turned 16-bit TIFF": lambda: by_oiio(np.rot90(DEEP), "tif", Orientation=6),
    "a pixel too high": lambda: encoded(Image.fromarray(CLEAN).resize((128, 65))),
    "a pixel too wide": lambda: encoded(Image.fromarray(CLEAN).resize((129, 64))),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_panorama_reads_the_same_however_it_was_saved(how):
    picture = decode_picture(SAVED[how](), panorama=True)
    assert not picture.is_hdr
    want = (
        np.asarray(Image.fromarray(CLEAN).quantize().convert("RGB")) if how == "palette" else CLEAN
    )
    assert np.abs(to_srgb8(picture.linear).astype(int) - want).mean() < 1


def test_grey_is_grey_and_16_bits_keep_their_steps():
    ramp = np.linspace(20_000, 21_000, 128).astype(np.uint16)[None].repeat(64, 0)
    for data in (encoded(ramp), by_oiio(ramp[..., None].repeat(3, -1), "png")):
        np.testing.assert_allclose(
            decode_picture(data).linear, to_linear(ramp / 65535)[..., None].repeat(3, -1), 1e-4
        )
    for mode in ("L", "LA"):
        linear = decode_picture(encoded(Image.fromarray(CLEAN[..., 0]).convert(mode))).linear
        np.testing.assert_array_equal(linear, from_srgb8(CLEAN[..., [0, 0, 0]]))


def test_other_primaries_are_converted_and_an_overflowed_sun_stays_a_sun():
    acescg = (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, 0.32168, 0.33767)
    pixels = np.full((32, 64, 3), (6.131, 0.702, 0.206), np.float16)  # Rec.709's red, times ten
    pixels[5, 5] = np.inf
    pixels[6, 6] = np.nan
    OpenEXR.File({"chromaticities": acescg}, {"RGB": pixels}).write(stream := io.BytesIO())
    picture = decode_picture(stream.getvalue())
    np.testing.assert_allclose(picture.linear[0, 0], (10, 0, 0), atol=0.25)
    assert (
        picture.is_hdr,
        picture.linear[5, 5].min() > 60_000,
        np.isfinite(picture.linear).all(),
    ) == (True,) * 3


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_every_exif_orientation_is_turned_upright(kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    want = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(CLEAN, exif=exif))))
    got = decode_picture(encoded(CLEAN, kind, exif=exif, lossless=True))
    np.testing.assert_array_equal(to_srgb8(got.linear), want)


def claiming(width, height):
    header = io.BytesIO(b"\x89PNG\r\n\x1a\n")
    header.seek(8)
    PngImagePlugin.putchunk(header, b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    PngImagePlugin.putchunk(header, b"IDAT", b"")
    return header.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encoded(CLEAN[:, :96], "JPEG"), "96 x 64, and a 360° panorama is twice as wide"),
        (encoded(CLEAN[:8, :16]), "must have 32 pixels"),
        (claiming(20_000, 10_000), "past the limit of 16384 x 8192"),
        (b"", "not an EXR"),
        (b"<html>", "not an EXR"),
    ],
    ids=range(5),
)
def test_what_is_no_panorama_is_refused_unread(data, cause):
    with pytest.raises(PanFusionError, match=f"photo.x: .*{cause}"):
        check_picture(data, "photo.x", panorama=True)


@pytest.mark.parametrize("how", ["JPEG", "alpha", "16-bit PNG", "exr", "hdr"])
def test_a_cut_off_file_is_named(how):
    data = SAVED[how]() if how in SAVED else ENCODERS[how](from_srgb8(CLEAN), {})
    with pytest.raises(PanFusionError, match=r"cut\.x: the file is damaged or cut off"):
        decode_picture(data[: len(data) * 2 // 3], "cut.x")


def test_a_mask_is_what_is_white_and_not_transparent():
    (strokes := np.full((64, 128, 4), (255, 255, 255, 0), np.uint8))[10:20, 30:50, 3] = 255
    for data in (
        encoded(strokes),
        encoded(strokes[..., 3]),
        encoded(strokes[..., 3] > 0),
        encoded(strokes[..., 3], "JPEG", quality=95),
    ):
        np.testing.assert_array_equal(decode_mask(data)[..., 0] > 0, strokes[..., 3] > 0)
    with pytest.raises(PanFusionError, match="marks nothing"):
        decode_mask(encoded(np.zeros((64, 128), np.uint8)))


@pytest.mark.parametrize("kind", ["exr", "hdr"])
def test_a_peak_of_200000_survives_in_blender(kind, tmp_path):
    bpy = pytest.importorskip("bpy")
    (radiance := from_srgb8(CLEAN))[3, 7] = 200_000
    (tmp_path / f"sun.{kind}").write_bytes(ENCODERS[kind](radiance, {"prompt": PROMPT}))
    read = np.array(bpy.data.images.load(str(tmp_path / f"sun.{kind}")).pixels).reshape(64, 128, 4)[
        ::-1, :, :3
    ]
    np.testing.assert_allclose(read @ LUMA, radiance @ LUMA, rtol=0.03)
    assert read.max() == pytest.approx(200_000, rel=0.005)


def test_every_format_carries_the_header_as_text():
    files = {
        kind: encode(from_srgb8(CLEAN), {"prompt": PROMPT}) for kind, encode in ENCODERS.items()
    }
    assert read_exr(files["exr"])[1]["panfusion:prompt"] == PROMPT
    comments = [
        line[2:]
        for line in files["hdr"].partition(b"\n\n")[0].split(b"\n")
        if line.startswith(b"# ")
    ]
    assert json.loads(b"".join(comments)) == {"prompt": PROMPT}
    for kind in ("png", "jpg"):
        image = Image.open(io.BytesIO(files[kind]))
        tags = {
            name.rpartition("}")[2]: value
            for name, value in ElementTree.fromstring(image.info["xmp"])[0][0].items()
        }
        assert (
            tags.items()
            >= {
                "prompt": PROMPT,
                "ProjectionType": "equirectangular",
                "FullPanoWidthPixels": "128",
            }.items()
        )
        assert np.abs(np.asarray(image).astype(int) - CLEAN).mean() < 1.5


def test_cube_faces_lie_as_opengl_samples_them():
    """From the table in OpenGL's specification.

    Its axes are right, up and forward; the world's are -Y, +Z and +X.
    """
    t, s = np.meshgrid(*[(np.arange(32) + 0.5) / 16 - 1] * 2, indexing="ij")
    one = np.ones_like(s)
    table = {
        "px": (one, -t, -s),
        "nx": (-one, -t, s),
        "py": (s, one, t),
        "ny": (s, -one, -t),
        "pz": (s, -t, one),
    }
    table["nz"] = (-s, -t, -one)
    for name, face in cube_faces(sphere.directions(64).astype(np.float32)):
        right, up, forward = table[name] / np.linalg.norm(table[name], axis=0)
        np.testing.assert_allclose(face, np.dstack([forward, -right, up]), atol=0.03)


@pytest.mark.slow
def test_enhance_gives_range_to_a_photograph_and_keeps_that_of_an_hdri(command, hdris, tmp_path):
    truth = resize(hdris["sunrise"], 512)
    (photo := tmp_path / "été 日の出.JPG").write_bytes(encoded(to_srgb8(truth), "JPEG", quality=95))
    command("enhance", photo, "--size", 1024, "-o", tmp_path / "photo.exr")
    radiance, header = read_exr((tmp_path / "photo.exr").read_bytes())
    assert (radiance.shape, radiance.max() > 1000) == ((512, 1024, 3), True)
    assert json.loads(header["panfusion:light"])["share"] > 0.2

    (tmp_path / "true.exr").write_bytes(source := encode_exr(truth, {"licence": "CC0"}))
    command("enhance", tmp_path / "true.exr", "-o", tmp_path / "same.exr")
    radiance, header = read_exr((tmp_path / "same.exr").read_bytes())
    np.testing.assert_array_equal(radiance, read_exr(source)[0])
    assert header["panfusion:licence"] == "CC0"
    with pytest.raises(SystemExit, match="it is the image"):
        command("enhance", photo, "-o", photo)

    command("enhance", tmp_path / "true.exr", "--cube", "-o", tmp_path / "sky.hdr")
    faces = [decode_picture((tmp_path / f"sky_{face}.hdr").read_bytes()).linear for face in FACES]
    areas = (2 / 128) ** 2 / np.linalg.norm(View(0, 0, 90, 128, 128).rays(), axis=-1) ** 3
    assert sum((face @ LUMA * areas).sum() for face in faces) == pytest.approx(
        sphere.flux(truth) @ LUMA, rel=0.03
    )


def test_an_exr_is_lossless_and_has_a_compression_that_every_reader_takes(runner):
    radiance = np.random.default_rng(0).lognormal(size=(32, 64, 3)).astype(np.float32)
    pixels, header = read_exr(encode_exr(radiance, {}))
    np.testing.assert_array_equal(pixels, radiance)
    assert header["compression"] == OpenEXR.ZIP_COMPRESSION
    assert (
        len(runner.run(GenerateRequest(prompt="a beach", steps=4, seed=1)).encode("exr"))
        < 1024 * 512 * 3
    )


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_unless_it_is_a_secret(tmp_path, mode):
    (target := tmp_path / "old.exr").touch()
    target.chmod(mode)
    write(target, b"new")
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", mode)
    write(target, b"token", private=True)
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (target := tmp_path / "old.exr").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(PanFusionError, match=r"old\.exr: No space left"):
        write(target, b"new")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("old.exr", b"old")]
