"""A room whose look from any point is known exactly: a box with a window, a cupboard and a bright
lamp.
"""

import numpy as np

from panfusion.imaging import sphere
from panfusion.imaging.color import to_srgb

HEIGHT = 128
LOW = np.array([-2, -3, -1.6])
HIGH = np.array([3, 2, 1.2])
CUPBOARD = np.array([(1.2, -0.9, -1.6), (1.6, -0.1, 0.3)])
LAMP = np.array([(-1.4, 0.8, 0.8), (-1, 1.2, 0.85)])
SKY = (0.3, 0.5, 0.9)
RED = (0.8, 0.05, 0.05)
BRIGHT = 60


def _meets(box, eye, rays):
    ends = (box[:, None, None] - eye) / rays
    enter = ends.min(0).max(-1)
    leave = ends.max(0).min(-1)
    return np.where((enter < leave) & (enter > 0), enter, np.inf)


def trace(rays, eye=(0, 0, 0), *, furnished=True):
    """The distances and the colours along (h, w, 3) unit rays."""
    eye = np.asarray(eye, float)
    far = np.maximum((LOW - eye) / rays, (HIGH - eye) / rays).min(-1)
    points = eye + far[..., None] * rays
    colours = 0.3 + 0.2 * np.sin(points @ np.array([(3, 1, 0), (0, 3, 2), (2, 0, 3)]))
    window = (
        (points[..., 1] > 1.999)
        & (np.abs(points[..., 0] - 0.5) < 0.8)
        & (np.abs(points[..., 2]) < 0.6)
    )
    far[window] = np.inf
    colours[window] = SKY
    for box, colour in ((CUPBOARD, RED), (LAMP, BRIGHT)) if furnished else ():
        met = _meets(box, eye, rays)
        colours[met < far] = colour
        far = np.minimum(met, far)
    return far.astype(np.float32), colours.astype(np.float32)


def distances(height=HEIGHT, **options):
    return trace(sphere.directions(height), **options)[0]


def panorama(eye=(0, 0, 0), height=HEIGHT):
    return trace(sphere.directions(2 * height), eye)[1].reshape(height, 2, -1, 2, 3).mean((1, 3))


def psnr(got, want):
    return -10 * np.log10(np.square(to_srgb(got) - to_srgb(want)).mean() + 1e-12)


def splat(vertices, eye, side):
    """A reference renderer of Gaussians, after Kerbl et al.'s equations 3, 5 and 6. It looks along
    +Z, 90° wide.
    """

    def columns(*names):
        return np.stack([vertices[name] for name in names], -1).astype(float)

    points = columns("x", "y", "z") - eye
    shown = np.flatnonzero(np.abs(points[:, :2]).max(1) < 1.2 * points[:, 2])
    shown = shown[np.argsort(points[shown, 2])]
    w, x, y, z = columns("rot_0", "rot_1", "rot_2", "rot_3").T
    turns = [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y), 2 * (x * y + w * z)]
    turns += [
        1 - 2 * (x * x + z * z),
        2 * (y * z - w * x),
        2 * (x * z - w * y),
        2 * (y * z + w * x),
    ]
    turns = np.stack([*turns, 1 - 2 * (x * x + y * y)], -1).reshape(-1, 3, 3)
    axes = turns * np.exp(columns("scale_0", "scale_1", "scale_2"))[:, None]
    colours = 0.5 + 0.28209479 * columns("f_dc_0", "f_dc_1", "f_dc_2")
    opacity = 1 / (1 + np.exp(-vertices["opacity"]))
    picture = np.zeros((side, side, 3))
    clear = np.ones((side, side))
    for one in shown:
        x, y, z = points[one]
        flat = side / 2 / z * np.array([(1, 0, -x / z), (0, 1, -y / z)]) @ axes[one]
        covariance = flat @ flat.T + 0.3 * np.eye(2)
        centre = side / 2 * (1 + points[one, :2] / z) - 0.5
        reach = 3 * np.sqrt(covariance.diagonal())
        (left, top), (right, bottom) = (
            np.ceil(centre + sign * reach).clip(0, side).astype(int) for sign in (-1, 1)
        )
        offsets = np.moveaxis(np.mgrid[top:bottom, left:right][::-1], 0, -1) - centre
        alpha = opacity[one] * np.exp(
            -0.5 * (offsets @ np.linalg.inv(covariance) * offsets).sum(-1)
        )
        picture[top:bottom, left:right] += (alpha * clear[top:bottom, left:right])[
            ..., None
        ] * colours[one]
        clear[top:bottom, left:right] *= 1 - alpha
    return picture
