"""Runs a request to explore, from its panorama to the files of the scene."""

import io
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from panfusion.errors import PanFusionError
from panfusion.explore import depth, gaussians, mesh, surface
from panfusion.explore.place import Place, Sight
from panfusion.explore.steps import GRID, Route, walk
from panfusion.finish.upscale import exposure
from panfusion.formats.export import Header, encode_exr, shorten
from panfusion.models import choice, install
from panfusion.monitor import Monitor

from .engine import Engine
from .owned_files import digest_of, encode_index
from .painter import Painter
from .request import Request
from .result import Result, described
from .scene_folder import INDEX

FORMAT = 1  # of scene.json
DEPTH_MODEL = "depth-anything"


def nearness(
    panorama: np.ndarray, layout: np.ndarray | None, request: Request, engine: Engine, monitor: Monitor
) -> tuple[np.ndarray, str]:
    """One over the distance of each pixel of the grid, and where that came from."""
    height = min(GRID, len(panorama))
    known = depth.floor(request.camera_height, height) if layout is None else surface.regrid(1 / layout, height)
    if not known.any():
        raise PanFusionError("the layout holds next to no surface")
    if not request.furniture:
        return known, "layout"
    try:
        network = depth.load_network(install.ensure(choice.find(DEPTH_MODEL), monitor).path, engine.device)
    except PanFusionError as error:
        remedy = f"the model '{DEPTH_MODEL}' ('panfusion models download {DEPTH_MODEL}', or the add-on's preferences)"
        if layout is None:
            raise PanFusionError(f"exploring needs distances: give a layout or a room, or get {remedy}") from error
        monitor.say(f"Furniture that the layout lacks lies flat on it. To give it depth, get {remedy}.")
        return depth.with_frames(known), "layout"
    estimated = depth.estimate(network, panorama, known, monitor)
    return (estimated, DEPTH_MODEL) if layout is None else (depth.furnish(known, estimated), f"layout+{DEPTH_MODEL}")


@dataclass(frozen=True)
class Exploration(Result):
    """Its `radiance` is the first panorama."""

    place: Place
    sights: list[Sight]
    outputs: tuple[str, ...]
    monitor: Monitor

    def files(self) -> Iterator[tuple[str, bytes]]:
        """One at a time, since each step is a whole HDRI. scene.json, which lists the others, is the last."""
        positions = [np.round(sight.eye.astype(float), 6).tolist() for sight in self.sights]
        digests = {}
        for name, data in self._parts(positions):
            digests[name] = digest_of(data)
            yield name, data
        about = {"format": FORMAT, "positions": positions, "files": list(digests), "header": self.header}
        yield INDEX, encode_index(INDEX, about, digests)

    def _parts(self, positions: list[list[float]]) -> Iterator[tuple[str, bytes]]:
        for index, sight in enumerate(self.sights if "steps" in self.outputs else ()):
            self.monitor.progress("Saving the steps", index, len(self.sights))
            radiance = shorten(self.place.render(sight).copy()) if index else self.radiance
            header = described(radiance, self.header) | {"position": json.dumps(positions[index])}
            yield f"step_{index:02}.exr", encode_exr(radiance, header)
        if "mesh" in self.outputs:
            self.monitor.progress("Saving the mesh")
            yield "scene.glb", mesh.encode_glb(built := mesh.build_mesh(self.place), self.header)
            yield "texture.exr", encode_exr(shorten(built.texture.copy()), self.header | {"light": "null"})
            yield "sky.exr", encode_exr(shorten(self.place.sky.copy()), self.header)
        if "gaussians" in self.outputs:
            self.monitor.progress("Saving the Gaussians")
            yield "gaussians.ply", gaussians.encode_ply(self.place, self.header["licence"])

    def encode(self, kind: str) -> bytes:
        with zipfile.ZipFile(stream := io.BytesIO(), "w", compresslevel=1) as archive:
            for name, data in self.files():
                archive.writestr(name, data, zipfile.ZIP_DEFLATED if name.endswith(".ply") else zipfile.ZIP_STORED)
        return stream.getvalue()


def explore(
    panorama: np.ndarray, near: np.ndarray, painter: Painter, header: Header, request: Request, monitor: Monitor
) -> Exploration:
    monitor.progress("Building the scene")
    place, route = Place(panorama, near), Route(request.step_length, request.step_count, request.directions)
    sights = list(walk(place, route, partial(painter.fill, scale=exposure(panorama)), monitor))
    return Exploration(panorama, described(place.sky, header), place, sights, request.outputs, monitor)
