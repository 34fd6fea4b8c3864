"""A place as 3D Gaussians: a flat disc for each point, and the sky as a far shell of them."""

import json
from collections.abc import Iterable

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from ..imaging import sphere
from ..imaging.color import to_srgb
from ..imaging.resize import resize
from .place import Place, Sight
from .surface import grown

SPREAD = 0.62  # a disc's σ, in pixels
MAX_STRETCH = 4  # of a disc on a surface that is seen at a grazing angle
OPACITY = 0.99
SH0 = 0.5 / np.pi**0.5  # the constant spherical harmonic
AXES = sphere.axes(0, 0)[[1, 2, 0]]  # right, down and forward, as COLMAP and so 3DGS have them


def _discs(sight: Sight, chosen: np.ndarray) -> np.ndarray:
    """Rows of position (3), colour (3), log scale (3) and quaternion (4)."""
    height = len(chosen)
    # Towards the poles, many pixels of a row are one spot.
    strides = (1 / np.sin((np.arange(height) + 0.5) * np.pi / height)).astype(int)
    chosen = chosen & (np.arange(2 * height) % strides[:, None] == 0)
    rays = sphere.directions(height)[chosen] @ AXES.T
    normals = sight.normals[chosen] @ AXES.T
    level = np.cross(normals, rays) + 1e-5 * np.cross(normals, (0.36, 0.48, 0.8))
    level /= np.linalg.norm(level, axis=1, keepdims=True)
    frames = np.stack([level, np.cross(normals, level), normals], -1)
    stretch = 1 / np.abs((normals * rays).sum(1)).clip(1 / MAX_STRETCH)
    near = sight.near[chosen][:, None]
    scales = (
        SPREAD
        * np.pi
        / height
        / near
        * np.stack([np.ones_like(stretch), stretch, np.full_like(stretch, 0.1)], -1)
    )
    colours = (to_srgb(sight.radiance[chosen]) - 0.5) / SH0
    turns = Rotation.from_matrix(frames).as_quat(scalar_first=True)
    return np.c_[sight.eye @ AXES.T + rays / near, colours, np.log(scales), turns].astype(
        np.float32
    )


def _numbered(name: str, columns: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{name}_{index}": column for index, column in enumerate(columns)}


def encode_ply(place: Place, licence: str) -> bytes:
    """In the layout of Kerbl et al.'s 3D Gaussian Splatting.

    Colour does not change with the direction.
    """
    parts = [_discs(layer.sight, layer.added) for layer in place.layers]
    radius = max(200, 2 * max(np.linalg.norm(part[:, :3], axis=1).max(initial=0) for part in parts))
    for chosen, far in (
        (grown(place.sky_known, 2), radius),
        (np.ones((48, 96), bool), 1.2 * radius),
    ):
        colours = resize(place.sky.clip(0, 1), 2 * len(chosen))
        near = np.full(chosen.shape, 1 / far)
        parts.append(
            _discs(Sight(np.zeros(3), colours, near, sphere.directions(len(chosen))), chosen)
        )
    positions, colours, scales, turns = np.split(np.concatenate(parts), (3, 6, 9), 1)
    zeros = np.zeros(len(positions), np.float32)
    cloud = trimesh.PointCloud(positions)
    cloud.vertex_attributes = {  # type: ignore[attr-defined]
        **dict.fromkeys(("nx", "ny", "nz"), zeros),
        **_numbered("f_dc", colours.T),
        **_numbered("f_rest", [zeros] * 45),
        "opacity": zeros + np.float32(np.log(OPACITY / (1 - OPACITY))),
        **_numbered("scale", scales.T),
        **_numbered("rot", turns.T),
    }
    data = trimesh.exchange.ply.export_ply(cloud, vertex_normal=False)
    comment = f"\ncomment licence {json.dumps(licence)}".replace("end_header", "end header")
    return data.replace(b"\nelement ", comment.encode() + b"\nelement ", 1)
