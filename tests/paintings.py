"""Plain pictures whose lights are known. Places are degrees to the right, and up."""

import numpy as np

from panfusion.imaging import sphere
from panfusion.imaging.color import to_srgb8

RAYS = sphere.directions(256).astype(np.float32)
UP = RAYS[..., 2:]
YAW = np.degrees(-np.arctan2(RAYS[..., 1:2], RAYS[..., :1]))
PITCH = np.degrees(np.arcsin(UP))


def degrees_from(place):
    return np.degrees(np.arccos((RAYS @ sphere.axes(*place)[0]).clip(-1, 1)))[..., None]


def apart(direction, place):
    return np.degrees(np.arccos(np.clip(np.dot(direction, sphere.axes(*place)[0]), -1, 1)))


def patch(left, right, bottom, top):
    return (left < YAW) & (right > YAW) & (bottom < PITCH) & (top > PITCH)


def field(sun=None, clouds=(), lanterns=()):
    """Clouds are a place and a radius. They, and the lanterns on their hut, are as white as the sun."""
    sky = [0.1, 0.25, 0.65] + np.float32([0.4, 0.4, 0.2]) * np.exp(-3 * UP.clip(0))
    if sun is not None:
        sky += 0.6 * np.exp(-degrees_from(sun) / 7) + (degrees_from(sun) < 2.5)
    for place, radius in clouds:
        lumps = 0.15 * np.sin(YAW / 2.3) * np.cos(PITCH / 1.7)
        sky += (1.02 - sky) * (5 * (1 + lumps - degrees_from(place) / radius)).clip(0, 1)
    grain = np.random.default_rng(0).lognormal(0, 0.2, UP.shape)
    picture = np.where(2 + np.sin(YAW / 9) < PITCH, sky, grain * [0.11, 0.16, 0.04])
    for yaw, pitch in lanterns:
        picture = np.where(patch(yaw - 12, yaw + 12, -8, 20), grain * [0.12, 0.09, 0.06], picture)
        picture += np.exp(-((degrees_from((yaw, pitch)) / 2) ** 2)) * [4, 2.8, 1.2]
    return to_srgb8(picture)


WINDOW = patch(-50, -5, -12, 24)
PAINTING = patch(95, 125, -2, 20)


def room():
    """Its window shows a view that is no brighter than its white wall."""
    shade = 0.75 + 0.2 * np.cos(np.radians(2 * YAW)) * np.cos(np.radians(PITCH))
    edge = 38 * np.maximum(np.abs(np.cos(np.radians(YAW))), np.abs(np.sin(np.radians(YAW))))
    picture = shade * np.where(-edge > PITCH, [0.25, 0.15, 0.08], [0.42, 0.4, 0.37])
    picture = np.where(edge < PITCH, shade * [0.33, 0.32, 0.3], picture)
    picture = np.where(PAINTING, [0.45, 0.2, 0.1], picture)
    picture = np.where(patch(-52, -3, -14, 26), 0.08, picture)
    view = np.where(2 + np.sin(YAW / 3) < PITCH, [0.5, 0.68, 0.95], [0.25, 0.42, 0.15])
    return to_srgb8(np.where(WINDOW & (np.abs(YAW + 27) > 0.8), view, picture))
