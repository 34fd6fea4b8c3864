"""Every result carries the licences of all that went into it."""

import numpy as np
import pytest
from panfusion_backend.tasks.requests import REQUESTS
from PIL import Image
from support import by_oiio, encoded

from panfusion.formats.export import ENCODERS
from panfusion.formats.pictures import decode_picture

PIXELS = np.random.default_rng(0).uniform(0, 2, (32, 64, 3)).astype(np.float32)
THEIRS = {"model": "panfusion", "licence": "CC BY-NC 4.0, © Zoë; ask first"}
BOTH = {"model": "panfusion + starter", "licence": THEIRS["licence"] + " + Apache 2.0"}


@pytest.fixture
def run(runner):
    return lambda task="generate", **options: runner.run(
        REQUESTS[task](**{"prompt": "a loft", "steps": 2, "size": 64} | options)
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ENCODERS)
def test_a_variation_keeps_the_licence_through_every_format_and_says_each_once(run, kind):
    first = run(image=ENCODERS[kind](PIXELS, THEIRS))
    assert first.header.items() >= BOTH.items()
    assert run(image=first.encode(kind)).header.items() >= BOTH.items()


def test_so_do_repainting_enhancing_and_growing_from_a_photo(run):
    image = ENCODERS["exr"](PIXELS, THEIRS)
    mask = encoded(np.full((32, 64), 255, np.uint8))
    for options in (
        {"image": image, "mask": mask},
        {"image": image, "task": "enhance", "detail": 0.3, "size": 256},
        {"photo": image, "fov": 60},
    ):
        assert run(**options).header.items() >= BOTH.items()


@pytest.mark.slow
def test_another_makers_notice_is_kept_and_the_lack_of_one_is_said(run):
    (exif := Image.Exif())[0x8298] = "(c) A Studio"
    grey = np.full((32, 64, 3), 128, np.uint8)
    for image in (
        encoded(grey, "JPEG", exif=exif),
        by_oiio(PIXELS, "exr", Copyright="(c) A Studio"),
    ):
        assert run(image=image).header["licence"] == "(c) A Studio + Apache 2.0"
    assert run(image=encoded(grey)).header["licence"] == "not stated + Apache 2.0"


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_notice_keeps_its_letters(encoding):
    notice = "© Zoë".encode(encoding)
    (exif := Image.Exif())[0x8298] = notice
    blank = "x" * len(notice)
    plain = encoded(np.zeros((32, 64), np.uint8), "JPEG")
    record = b"\x1c\2\x74" + len(notice).to_bytes(2) + notice
    resource = b"Photoshop 3.0\0" + b"8BIM\4\4\0\0" + len(record).to_bytes(4) + record
    for data in (
        plain[:2] + b"\xff\xed" + (len(resource) + 2).to_bytes(2) + resource + plain[2:],
        encoded(np.zeros((32, 64), np.uint8), "JPEG", exif=exif),
        *(
            by_oiio(PIXELS, kind, Copyright=blank).replace(blank.encode(), notice)
            for kind in ("exr", "tif")
        ),
    ):
        assert decode_picture(data).header["licence"] == "© Zoë"
