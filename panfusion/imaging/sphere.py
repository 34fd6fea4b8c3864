"""The sphere's conventions.

There are two. *World* directions are Blender's: Z is up, the middle column of a panorama looks
along +X, the column a quarter in looks along +Y, and pixels are sampled at their centres. *Model*
coordinates are those the published weights were trained with: pixel grids include both ends, and
latitude has opposite signs in views and panoramas.
"""

import numpy as np

# (yaw, pitch) in degrees of the 20 views: the faces of an icosahedron, as four rings of five.
_HIGH, _LOW = np.degrees(np.arctan([(3 + 5**0.5) / 4, (3 - 5**0.5) / 4]))
_RINGS = ((-144, _HIGH), (-144, _LOW), (-180, -_LOW), (-180, -_HIGH))


def rows_near(direction: np.ndarray, angle: float, height: int) -> slice:
    """The rows that hold everything within `angle` radians of a unit direction."""
    polar = np.arccos(np.clip(direction[2], -1, 1))
    return slice(
        max(0, int((polar - angle) / np.pi * height)),
        min(height, int((polar + angle) / np.pi * height) + 1),
    )


def bands(height: int) -> list[slice]:
    """Runs of rows, each small enough that working on it takes little memory."""
    step = max(1, 2**19 // height)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def directions_at(rows: np.ndarray, columns: np.ndarray, height: int) -> np.ndarray:
    """The world directions of some pixels of a panorama: (..., 3)."""
    elevation = (0.5 - (rows + 0.5) / height) * np.pi
    azimuth = (1 - (columns + 0.5) / height) * np.pi
    flat = np.cos(elevation)
    return np.stack(
        np.broadcast_arrays(flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)), -1
    )


def directions(height: int, rows: slice = slice(None)) -> np.ndarray:
    """The world direction of each pixel of a panorama: (height, 2 * height, 3), top row first."""
    return directions_at(np.arange(height)[rows, None], np.arange(2 * height), height)


def solid_angles(height: int) -> np.ndarray:
    """The steradians that one pixel of each row covers: (height, 1)."""
    return -np.diff(np.cos(np.linspace(0, np.pi, height + 1)))[:, None] * np.pi / height


def flux(radiance: np.ndarray) -> np.ndarray:
    """An (H, 2H, ...) panorama, integrated over the sphere."""
    return solid_angles(len(radiance))[:, 0] @ (
        np.ones(radiance.shape[1], radiance.dtype) @ np.atleast_3d(radiance)
    )


def places(rays: np.ndarray) -> np.ndarray:
    """Where (..., 3) world directions lie on a panorama: (..., 2), from -1 at the left and top
    edges to 1.
    """
    x, y, z = np.moveaxis(rays, -1, 0)
    return np.stack([np.arctan2(y, x) / -np.pi, np.arctan2(z, np.hypot(x, y)) / (-np.pi / 2)], -1)


def pixels(rays: np.ndarray, height: int) -> tuple[np.ndarray, np.ndarray]:
    """The row and the column of a panorama that each of (..., 3) world directions falls in."""
    x, y = np.moveaxis((places(rays) + 1) * height, -1, 0)
    return (y / 2).astype(np.intp).clip(0, height - 1), x.astype(np.intp) % (2 * height)


def axes(yaw: float, pitch: float) -> np.ndarray:
    """The world's forward, right and down for a level camera, as rows.

    Yaw is in degrees right of the middle column.
    """
    return _frames(np.array([(-yaw, pitch)]))[0] * np.array([[1], [-1], [-1]])


def evenly(count: int) -> np.ndarray:
    """Evenly spread directions: (count, 3)."""
    z = (2 * np.arange(count) + 1) / count - 1
    turn = np.arange(count) * np.pi * (3 - 5**0.5)
    return np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z], -1)


def cameras(quarter_turns: int = 0) -> np.ndarray:
    """(yaw, pitch) in degrees of the 20 views, after the panorama has rolled right by some
    quarters: (20, 2).
    """
    return np.array(
        [(yaw + 72 * i + 90 * quarter_turns, pitch) for yaw, pitch in _RINGS for i in range(5)]
    )


def random_cameras(rng: np.random.Generator, count: int) -> np.ndarray:
    """(yaw, pitch) in degrees of views in uniformly random directions: (count, 2)."""
    return np.stack(
        [rng.uniform(-180, 180, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))], -1
    )


def _frames(views: np.ndarray) -> np.ndarray:
    """The forward, right and up vectors of each camera: (views, 3, 3)."""
    yaw, pitch = np.radians(views).T
    forward = np.stack(
        [np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)], -1
    )
    right = np.stack([-np.sin(yaw), np.cos(yaw), np.zeros_like(yaw)], -1)
    return np.stack([forward, right, np.cross(forward, right)], 1)


def view_coordinates(views: np.ndarray, size: int) -> np.ndarray:
    """Model (lon, lat) in radians of every pixel of 90° views: (views, size, size, 2)."""
    sx, sy = np.meshgrid(np.linspace(-1, 1, size), np.linspace(-1, 1, size))
    rays = np.einsum("hwk,vkc->vhwc", np.stack([np.ones_like(sx), sx, -sy], -1), _frames(views))
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    return np.stack([np.arctan2(rays[..., 1], rays[..., 0]), -np.arcsin(rays[..., 2])], -1)


def pano_coordinates(height: int, width: int) -> np.ndarray:
    """Model (lon, lat) in radians of every panorama pixel: (height, width, 2)."""
    return np.stack(
        np.meshgrid(np.linspace(-np.pi, np.pi, width), np.linspace(np.pi / 2, -np.pi / 2, height)),
        -1,
    )


def views_on_pano(views: np.ndarray, size: int, height: int, width: int) -> np.ndarray:
    """The (column, row) on the panorama of every view pixel: (views, size, size, 2)."""
    return (view_coordinates(views, size) / (2 * np.pi, np.pi) + 0.5) * (width - 1, height - 1)


def pano_in_views(
    views: np.ndarray, size: int, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (column, row) in each view of every panorama pixel, and whether the view sees it: (views,
    height, width).
    """
    lon, lat = np.moveaxis(pano_coordinates(height, width), -1, 0)
    rays = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)
    forward, right, up = np.einsum("hwc,vkc->kvhw", rays, _frames(views))
    screen = np.stack([right, -up], -1) / np.maximum(forward, 1e-12)[..., None]
    seen = (forward > 0) & (np.abs(screen) < 1).all(-1)
    return np.where(seen[..., None], (screen + 1) / 2 * size, 0), seen
