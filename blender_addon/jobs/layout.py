"""Shows and saves the room's distance map."""

import tempfile
from pathlib import Path

import bpy
import numpy as np

from ..activity import activity
from ..light.site import Site, locate
from ..link import Problem
from ..link.steps import Progress, Steps, in_thread
from ..room import Outside
from . import files


def show(site: Site) -> Steps[str]:
    """Near is light, and openings are blue."""
    yield Progress("Reading the room")
    try:
        room = yield from in_thread(locate, site)
    except Outside as outside:
        return f"{outside}. Move it inside to fit the room"
    if room is None:
        return "No room: it would be from the prompt alone"
    distances = room.distances
    logs = np.log(distances[np.isfinite(distances)])
    shade = 245 - 215 * (np.log(distances) - logs.min()).clip(max=np.ptp(logs)) / max(
        np.ptp(logs), 1e-6
    )
    picture = np.where(np.isfinite(distances)[..., None], shade[..., None], (70, 130, 220))
    activity.pictures["room"] = picture.astype(np.uint8)
    return f"From {np.exp(logs.min()):.1f} to {np.exp(logs.max()):.1f} m away"


def _as_exr(distances: np.ndarray) -> bytes:
    """Grey, in metres, with 0 at the openings."""
    pixels = np.ones((*distances.shape, 4), np.float32)
    pixels[..., :3] = np.where(np.isfinite(distances), distances, 0)[::-1, :, None]
    image = bpy.data.images.new(
        "PanFusion Layout", *distances.shape[::-1], float_buffer=True, is_data=True
    )
    try:
        image.pixels.foreach_set(pixels.ravel())
        image.file_format = "OPEN_EXR"
        image.use_half_precision = False
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "layout.exr")
            image.save(filepath=str(path))
            return path.read_bytes()
    finally:
        bpy.data.images.remove(image)


def save(site: Site, filepath: str) -> None:
    if (room := locate(site)) is None:
        raise Problem(
            "There is no room to save. Put the viewpoint inside one, or choose its objects"
        )
    files.write_exr(filepath, _as_exr(room.distances))
