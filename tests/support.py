"""What several test modules need."""

import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import OpenEXR
import psutil
from PIL import Image, ImageCms

from panfusion.evaluation.outline import row_steps
from panfusion.imaging import sphere

ROOT = Path(__file__).resolve().parent.parent
COMMAND = [shutil.which("panfusion", path=Path(sys.executable).parent) or "panfusion"]


def relative_error(got, want):
    got = np.asarray(got, np.float64)
    want = np.asarray(want, np.float64)
    assert got.shape == want.shape
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def box_distances(height, low=(-2, -3, -1.6), high=(3, 2, 1.2)):
    rays = sphere.directions(height)
    return np.maximum(low / rays, high / rays).min(-1).astype(np.float32)


def outline_contrast(picture, walls):
    """The mean step in colour across the top and bottom edges of a mask of the walls."""
    return float(row_steps(picture)[np.diff(walls, axis=0)].mean())


def read_exr(data):
    file = OpenEXR.File(io.BytesIO(data))
    return file.channels()["RGB"].pixels.copy(), dict(file.header())


def npy_bytes(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def drive(steps, until=lambda progress: False):
    """Run steps as an operator would.

    Returns their result, or None if `until` stopped them first.
    """
    try:
        wait_until(lambda: until(next(steps)), 300)
    except StopIteration as end:
        return end.value


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def encoded(pixels, kind="PNG", **options):
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(
        stream := io.BytesIO(), kind, **options
    )
    return stream.getvalue()


def by_oiio(pixels, suffix, **attributes):
    import OpenImageIO as oiio  # the Blender tests also run where it is not installed

    spec = oiio.ImageSpec(
        pixels.shape[1], len(pixels), pixels.shape[2], pixels.dtype.name.replace("float32", "float")
    )
    for name, value in attributes.items():
        if name == "ICCProfile":
            spec.attribute(name, f"uint8[{len(value)}]", np.frombuffer(value, np.uint8))
        else:
            spec.attribute(name, value)
    with tempfile.TemporaryDirectory() as folder:
        output = oiio.ImageOutput.create(suffix)
        assert (
            output.open(f"{folder}/a.{suffix}", spec)
            and output.write_image(pixels.copy())
            and output.close()
        )
        return Path(folder, f"a.{suffix}").read_bytes()


def swapped_profile():
    """sRGB's, with the red and the blue primary exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"@@@@").replace(b"bXYZ", b"rXYZ").replace(b"@@@@", b"bXYZ")


def window(*corners):
    """An EXR's data or display window."""
    return tuple(np.array(corner, np.int32) for corner in corners)


def exr_bytes(*parts, **header):
    """Each part is a name and its channels."""
    header["compression"] = OpenEXR.ZIP_COMPRESSION
    written = [
        OpenEXR.Part(
            dict(header),
            {key: np.ascontiguousarray(plane) for key, plane in channels.items()},
            name,
        )
        for name, channels in parts
    ]
    OpenEXR.File(written).write(stream := io.BytesIO())
    return stream.getvalue()


class Server:
    """A real `panfusion serve`."""

    def __init__(self, *options):
        self.process = subprocess.Popen(
            [*COMMAND, "serve", "--port", "0", *options], stdout=subprocess.PIPE, text=True
        )
        self.greeting = self.process.stdout.readline()
        self.port = int(self.greeting.split("127.0.0.1:")[1].split(".")[0])
        self.record = Path(os.environ["PANFUSION_HOME"]) / "backends" / f"{self.port}.json"
        self.token = json.loads(self.record.read_text())["token"]
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"Authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(
            base_url=f"{self.url}/v1", headers=headers, timeout=60, trust_env=False
        )

    def submit(self, **request):
        return self.http.post("jobs", json=request).raise_for_status().json()["id"]

    def worker(self):
        return next(
            one
            for one in psutil.Process(self.process.pid).children()
            if "spawn_main" in " ".join(one.cmdline())
        )

    def job(self, job_id):
        return self.http.get(f"jobs/{job_id}").json()

    def ended(self, job_id, timeout=120):
        wait_until(lambda: self.job(job_id)["state"] not in ("queued", "running"), timeout)
        return self.job(job_id)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.terminate()
        self.process.communicate(timeout=60)
