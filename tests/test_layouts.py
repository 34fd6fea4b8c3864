import io
import subprocess
import sys

import numpy as np
import OpenEXR
import pytest
from PIL import Image
from support import box_distances, by_oiio, exr_bytes, npy_bytes, window

from panfusion.errors import PanFusionError
from panfusion.formats.layouts import decode_layout
from panfusion.imaging.layout import condition

ROOM = box_distances(16)


def exr(**channels):
    stream = io.BytesIO()
    OpenEXR.File(
        {"type": OpenEXR.scanlineimage}, {k: np.ascontiguousarray(v) for k, v in channels.items()}
    ).write(stream)
    return stream.getvalue()


def png(array):
    Image.fromarray(array).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


ZERO = np.zeros_like(ROOM)
SAVED = {
    "npy": npy_bytes(ROOM),
    "npy, big-endian doubles in column order": npy_bytes(np.asfortranarray(ROOM.astype(">f8"))),
    "npy with a channel axis": npy_bytes(ROOM[..., None]),
    "png": png(np.rint(ROOM * 1000).astype(np.uint16)),
    "exr, Y": exr(Y=ROOM),
    "exr, half": exr(Y=ROOM.astype(np.float16)),
    "exr, Y and alpha": exr(Y=ROOM, A=ZERO + 1),
    "exr, grey RGBA": exr(R=ROOM, G=ROOM, B=ROOM, A=ZERO + 1),
    "exr, a picture with Z": exr(R=ZERO, G=ZERO + 1, B=ZERO, Z=ROOM),
    "exr, render passes": exr(
        **{"Layer.Depth.Z": ROOM, "Layer.Normal.X": ZERO, "Layer.Normal.Z": ZERO}
    ),
    "exr, depth and mist": exr(
        **{"L.Depth.Z": ROOM, "L.Mist.Z": ZERO + 0.5, "L.Denoising Depth.Z": ZERO + 1}
    ),
    "exr, a part for each pass": exr_bytes(("mist", {"Z": ZERO + 0.5}), ("depth", {"Z": ROOM})),
    "exr, overscan": exr_bytes(
        ("", {"Z": np.pad(ROOM, 2)}),
        dataWindow=window((-2, -2), (33, 17)),
        displayWindow=window((0, 0), (31, 15)),
    ),
    "tiff": by_oiio(ROOM[..., None], "tif"),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_metres(name):
    np.testing.assert_allclose(decode_layout(SAVED[name]), ROOM, rtol=1e-3)


@pytest.mark.parametrize("far", [0, np.inf, 1e10, 65_504])
def test_openings_are_far_and_do_not_flatten_the_room(far):
    layout = ROOM.copy()
    layout[6:9, 4:8] = far
    hint = condition(decode_layout(npy_bytes(layout)), 16)
    assert (hint[6:9, 4:8] == 1).all()
    assert hint.min() == -1
    assert hint[layout == ROOM].max() > 0


REFUSED = {
    "2:1": npy_bytes(np.ones((8, 8))),
    "NaN": npy_bytes(ROOM * np.nan),
    "negative": npy_bytes(-ROOM),
    "no surface": npy_bytes(ZERO),
    "2D array": npy_bytes(np.ones(8)),
    "16-bit": png(np.ones((8, 16), np.uint8)),
    "colour picture": exr(R=ROOM, G=ROOM / 2, B=ROOM),
    "no single depth channel among L.Mist": exr(**{"L.Mist.Z": ROOM / 10}),
    "not an EXR": b"<html>",
    "past the limit": png(np.ones((2, 9000), np.uint16)),
    "damaged": npy_bytes(np.array([[print, print]], object)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(cause):
    with pytest.raises(PanFusionError, match=f"room.file.*{cause}"):
        decode_layout(REFUSED[cause], "room.file")


@pytest.mark.parametrize("name", ["npy", "png", "exr, Y"])
def test_a_file_cut_off_anywhere_is_refused(name):
    for length in np.random.default_rng(0).integers(4, len(SAVED[name]) - 30, 20):
        with pytest.raises(PanFusionError, match="damaged or cut off"):
            decode_layout(SAVED[name][:length])


MEASURED = """
import re, sys, pathlib
from panfusion.formats.layouts import decode_layout
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
before = peak()
print(decode_layout(sys.stdin.buffer.read()).nbytes, peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of the peak memory")
def test_the_other_passes_of_a_layout_take_no_memory():
    plane = np.ones((1024, 2048), np.float32)
    data = exr(
        **{f"Pass{number}.{name}": plane for number in range(10) for name in "RGB"},
        **{"Depth.Z": plane},
    )
    said = subprocess.run(
        [sys.executable, "-c", MEASURED], input=data, capture_output=True, check=True
    ).stdout
    size, taken = map(int, said.split())
    assert taken < 10 * size
