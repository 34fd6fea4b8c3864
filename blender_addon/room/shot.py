"""Copies the camera, the artist's lamps and the render's exposure out of Blender."""

import math
from dataclasses import dataclass

import bpy
import numpy as np
from bpy.types import Depsgraph, Object

from . import rays
from .snapshot import HELPER, placements

PIXELS = 600  # about so many rays stand for the picture


@dataclass(frozen=True)
class Camera:
    """In the scene's units."""

    position: np.ndarray
    origins: np.ndarray  # (n, 3), on the near clipping plane
    directions: np.ndarray  # (n, 3)


@dataclass(frozen=True)
class OwnLamp:
    kind: str  # Blender's type of light
    position: np.ndarray
    direction: np.ndarray  # in which it shines
    power: np.ndarray  # its colour times its energy
    cone: float  # the cosine of half of a spot's angle


@dataclass(frozen=True)
class Shot:
    camera: Camera | None
    lamps: list[OwnLamp]
    exposure: float  # what the view settings multiply the picture by
    bounces: int


def looking_around(position: np.ndarray) -> Camera:
    """A camera that sees in all directions."""
    directions = rays.evenly(PIXELS)
    return Camera(position, np.broadcast_to(position, directions.shape), directions)


def _camera(camera: Object, depsgraph: Depsgraph) -> Camera:
    position = np.array(camera.matrix_world.translation)
    if camera.type != "CAMERA" or camera.data.type not in ("PERSP", "ORTHO"):
        return looking_around(position)
    corners = np.array(camera.data.view_frame(scene=depsgraph.scene))
    low = corners.min(0)
    high = corners.max(0)
    columns = max(1, round(math.sqrt(PIXELS * (high[0] - low[0]) / (high[1] - low[1]))))
    across, up = np.meshgrid(
        *((np.arange(count) + 0.5) / count for count in (columns, max(1, PIXELS // columns)))
    )
    frame = low + np.stack([across.ravel(), up.ravel(), np.zeros(up.size)], 1) * (high - low)
    if camera.data.type == "ORTHO":
        origins = frame * (1, 1, 0) - (0, 0, camera.data.clip_start)
        directions = np.broadcast_to((0.0, 0.0, -1.0), frame.shape)
    else:
        origins = frame * (camera.data.clip_start / -low[2])
        directions = frame / np.linalg.norm(frame, axis=1, keepdims=True)
    turn = np.array(camera.matrix_world.to_3x3().normalized()).T
    return Camera(position, position + origins @ turn, directions @ turn)


def _lamps(depsgraph: Depsgraph) -> list[OwnLamp]:
    if not any(thing.type == "LIGHT" and HELPER not in thing for thing in bpy.data.objects):
        return []
    lamps = []
    for thing, _, matrix in placements(depsgraph, set()):
        if thing.type != "LIGHT" or HELPER in thing.original:
            continue
        light = thing.original.data
        if light.type == "AREA" and light.cycles.is_portal:
            continue
        lamps.append(
            OwnLamp(
                kind=light.type,
                position=np.array(matrix.translation),
                direction=-np.array(matrix.to_3x3().normalized().col[2]),
                # New in 4.5.
                power=np.array(light.color) * light.energy * 2 ** getattr(light, "exposure", 0),
                cone=math.cos(light.spot_size / 2) if light.type == "SPOT" else -1,
            )
        )
    return lamps


def copy_shot(depsgraph: Depsgraph) -> Shot:
    scene = depsgraph.scene
    film = scene.cycles.film_exposure if scene.render.engine == "CYCLES" else 1
    return Shot(
        camera=scene.camera and _camera(scene.camera.evaluated_get(depsgraph), depsgraph),
        lamps=_lamps(depsgraph),
        exposure=max(film, 1e-3) * 2**scene.view_settings.exposure,
        bounces=min(scene.cycles.diffuse_bounces, scene.cycles.max_bounces, 8),
    )
