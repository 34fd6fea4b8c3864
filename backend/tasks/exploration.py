"""The result of exploring, and its files."""

import io
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from panfusion.explore import gaussians, mesh
from panfusion.explore.place import Place, Sight
from panfusion.formats.export import encode_exr, shorten
from panfusion.runtime.monitor import Monitor, Stage

from ..storage.owned_files import digest_of, encode_index
from ..storage.scene_folder import INDEX
from .result import Result, with_light

FORMAT = 1  # of scene.json


@dataclass(frozen=True)
class Exploration(Result):
    """Its `radiance` is the first panorama."""

    place: Place
    sights: list[Sight]
    outputs: tuple[str, ...]
    monitor: Monitor

    def files(self) -> Iterator[tuple[str, bytes]]:
        """One at a time, since each step is a whole HDRI.

        The last is scene.json, which lists the others.
        """
        positions = [np.round(sight.eye.astype(float), 6).tolist() for sight in self.sights]
        digests = {}
        for name, data in self._parts(positions):
            digests[name] = digest_of(data)
            yield name, data
        about = {
            "format": FORMAT,
            "positions": positions,
            "files": list(digests),
            "header": self.header,
        }
        yield INDEX, encode_index(INDEX, about, digests)

    def _steps(self, positions: list[list[float]]) -> Iterator[tuple[str, bytes]]:
        for index, sight in enumerate(self.sights):
            self.monitor.progress(Stage.SAVING, index, len(self.sights), "the steps")
            radiance = shorten(self.place.render(sight).copy()) if index else self.radiance
            header = with_light(radiance, self.header) | {"position": json.dumps(positions[index])}
            yield f"step_{index:02}.exr", encode_exr(radiance, header)

    def _parts(self, positions: list[list[float]]) -> Iterator[tuple[str, bytes]]:
        if "steps" in self.outputs:
            yield from self._steps(positions)
        if "mesh" in self.outputs:
            self.monitor.progress(Stage.SAVING, subject="the mesh")
            built = mesh.build_mesh(self.place)
            yield "scene.glb", mesh.encode_glb(built, self.header)
            yield (
                "texture.exr",
                encode_exr(shorten(built.texture.copy()), self.header | {"light": "null"}),
            )
            yield "sky.exr", encode_exr(shorten(self.place.sky.copy()), self.header)
        if "gaussians" in self.outputs:
            self.monitor.progress(Stage.SAVING, subject="the Gaussians")
            yield "gaussians.ply", gaussians.encode_ply(self.place, self.header["licence"])

    def encode(self, kind: str) -> bytes:
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", compresslevel=1) as archive:
            for name, data in self.files():
                archive.writestr(
                    name,
                    data,
                    zipfile.ZIP_DEFLATED if name.endswith(".ply") else zipfile.ZIP_STORED,
                )
        return stream.getvalue()
