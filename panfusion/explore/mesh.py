"""A place as one textured mesh.

Its texture is the first panorama with, below it, tiles of what the steps added.
"""

from dataclasses import dataclass

import numpy as np
import trimesh
from PIL import Image
from scipy import ndimage

from ..imaging import sphere
from ..imaging.color import LUMA, to_srgb8
from ..imaging.resize import Kernel, resample
from .place import Layer, Place
from .surface import AROUND, CELL

TILE = 12  # pixels
BORDER = 2  # pixels
BRIGHT = 8  # times the mean radiance: what is brighter is worth a renderer's while to aim at


@dataclass(frozen=True)
class Mesh:
    vertices: np.ndarray  # (n, 3) in the world's axes
    uvs: np.ndarray  # (n, 2) from the texture's bottom left corner
    faces: np.ndarray
    lights: np.ndarray  # which of the faces
    texture: np.ndarray  # linear light


def _tiled(layer: Layer, first: int, across: int) -> tuple[np.ndarray, np.ndarray]:
    """The tiles that a patch lies on, and the (faces, 3, 2) places of its corners once they are
    packed in rows.
    """
    corners = layer.sheet.places[layer.sheet.faces]
    span = np.arange(-BORDER, TILE + BORDER + 1)
    origins, owners = np.unique(corners.min(1).clip(0) // TILE * TILE, axis=0, return_inverse=True)
    rows, columns = origins.astype(int).T[..., None] + span
    tiles = layer.texture[
        rows.clip(0, len(layer.texture) - 1)[..., None], columns[:, None] % layer.texture.shape[1]
    ]
    packed = np.stack(np.divmod(first + owners.ravel(), across), -1) * len(span) + BORDER
    return tiles, corners + (packed - origins[owners.ravel()])[:, None]


def _bright(layer: Layer, level: float) -> np.ndarray:
    luminance = resample(layer.texture @ LUMA[:, None], 2 * len(layer.added), Kernel.BOX)[..., 0]
    bright = ndimage.maximum_filter(luminance > level, CELL - 1, mode=AROUND)
    corners = layer.sheet.places.astype(int)
    return bright[corners[:, 0].clip(0, len(bright) - 1), corners[:, 1] % bright.shape[1]][
        layer.sheet.faces
    ].any(1)


def build_mesh(place: Place) -> Mesh:
    base, *patches = place.layers
    scale = len(base.texture) / len(base.added)
    side = TILE + 2 * BORDER + 1
    margin = int(scale) + 1
    top = np.pad(
        np.pad(base.texture, ((margin, margin), (0, 0), (0, 0)), "edge"),
        ((0, 0), (margin, margin), (0, 0)),
        "wrap",
    )
    across = top.shape[1] // side
    tiles = np.empty((0, side, side, 3), np.float32)
    vertices = [base.sheet.vertices]
    faces = [base.sheet.faces]
    places = [(base.sheet.places + 0.5) * scale + margin]
    for layer in patches:
        own, corners = _tiled(layer, len(tiles), across)
        tiles = np.concatenate([tiles, own])
        keys = np.c_[layer.sheet.faces.ravel(), corners.reshape(-1, 2)]
        keys, renumbered = np.unique(keys, axis=0, return_inverse=True)
        faces.append(renumbered.reshape(-1, 3) + sum(map(len, vertices)))
        vertices.append(layer.sheet.vertices[keys[:, 0].astype(int)] + layer.sight.eye)
        places.append(keys[:, 1:] + (len(top) + 0.5, 0.5))
    tiles = np.pad(tiles, ((0, -len(tiles) % across), (0, 0), (0, 0), (0, 0)))
    below = tiles.reshape(-1, across, side, side, 3).swapaxes(1, 2).reshape(-1, across * side, 3)
    texture = np.concatenate(
        [top, np.pad(below, ((0, 0), (0, top.shape[1] - across * side), (0, 0)))]
    )
    down, right = (np.concatenate(places) / texture.shape[:2]).T
    level = BRIGHT * float(sphere.flux(base.sight.radiance) @ LUMA) / (4 * np.pi)
    lights = np.concatenate([_bright(layer, level) for layer in place.layers])
    return Mesh(
        np.concatenate(vertices), np.c_[right, 1 - down], np.concatenate(faces), lights, texture
    )


def encode_glb(mesh: Mesh, header: dict[str, str]) -> bytes:
    """glTF's textures end at white.

    The bright faces have a material of their own, for renderers that sample lights.
    """
    picture = Image.fromarray(to_srgb8(mesh.texture))
    scene = trimesh.Scene()
    upright = mesh.vertices[:, [0, 2, 1]] * (1, 1, -1)  # glTF has Y up
    for name, chosen in (("surfaces", ~mesh.lights), ("lights", mesh.lights)):
        if chosen.any():
            material = trimesh.visual.material.PBRMaterial(
                name,
                emissiveTexture=picture,
                emissiveFactor=(1, 1, 1),
                doubleSided=True,
                baseColorFactor=(0, 0, 0, 255),
                metallicFactor=1,
                roughnessFactor=1,
            )
            used, faces = np.unique(mesh.faces[chosen], return_inverse=True)
            visual = trimesh.visual.TextureVisuals(mesh.uvs[used], material)
            part = trimesh.Trimesh(
                upright[used], faces.reshape(-1, 3), visual=visual, process=False
            )
            scene.add_geometry(part, name, name)
    return trimesh.exchange.gltf.export_glb(
        scene, tree_postprocessor=lambda tree: tree["asset"].update(extras=header)
    )
