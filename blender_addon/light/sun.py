"""Chooses where the sun stands, so that the camera sees its light."""

from dataclasses import dataclass

import numpy as np

from .survey import Survey

LOW = (6, 10, 14)  # degrees above the horizon, at sunset
HIGH = (19, 25, 32, 40, 49, 59)  # by day
STEP = 12  # degrees between azimuths
GOOD = 0.75  # a place that scores this share of the best is as good a choice
PATCH = 0.11  # the share of the picture that is best in the sun, in a room
FLOOD = 0.65  # out of doors


@dataclass(frozen=True)
class Place:
    yaw: float  # degrees to the right of the panorama's middle column
    pitch: float
    score: float


def direction_of(yaw: np.ndarray, pitch: np.ndarray) -> np.ndarray:
    azimuth = np.radians(-yaw)
    elevation = np.radians(pitch)
    return np.stack(
        [
            np.cos(elevation) * np.cos(azimuth),
            np.cos(elevation) * np.sin(azimuth),
            np.sin(elevation),
        ],
        -1,
    )


def score_places(
    survey: Survey, rays: np.ndarray, subject: np.ndarray, *, in_the_open: bool
) -> list[Place]:
    """`rays` are the camera's, and `subject` says which of the samples that it sees count."""
    pitches = np.repeat([*LOW, *HIGH], 360 // STEP)
    # Each ring starts somewhere else.
    yaws = (np.arange(len(pitches)) * STEP + pitches * 5) % 360 - 180.0
    directions = direction_of(yaws, pitches)
    # The sun can come in only from where some ray has left.
    ways_out = (directions @ survey.escapes.directions.T > np.cos(np.radians(14))).sum(1)
    forward = rays.mean(0)
    # The middle of the picture counts most.
    weights = np.exp(2 * (rays[survey.view.landed] @ forward)) * subject
    weights /= max(weights.sum(), 1e-9)
    lit = np.zeros(len(directions))
    for index in np.flatnonzero(ways_out):
        # Light that only grazes a surface makes no patch.
        lit[index] = weights @ (4 * survey.from_direction(directions[index], survey.seen)).clip(
            max=1
        )

    best = FLOOD if in_the_open else PATCH
    scores = np.minimum(lit / best, (1.4 * best / np.maximum(lit, 1e-9)) ** 2).clip(max=1)
    # From behind the camera, the sun hides its own shadows.
    behind = -(directions[:, :2] @ forward[:2]) / np.cos(np.radians(pitches))
    scores *= 1 - 0.5 * ((behind - 0.6) / 0.4).clip(0, 1)
    # Where the camera can see no patch, the sun still comes in.
    scores += 0.01 * ways_out / max(ways_out.max(), 1)
    return [
        Place(*one) for one in zip(yaws.tolist(), pitches.tolist(), scores.tolist(), strict=True)
    ]


def offer(places: list[Place], seed: int) -> list[tuple[float, float]]:
    """A good place for a low sun and one for a high sun.

    The backend takes the one that suits the hour.
    """
    offered = []
    for pitches in (LOW, HIGH):
        suitable = [place for place in places if place.pitch in pitches]
        best = max(place.score for place in suitable)
        good = [place for place in suitable if place.score >= GOOD * best]
        # Seeds that follow each other go through all of them before any comes again.
        place = good[np.random.default_rng(0).permutation(len(good))[seed % len(good)]]
        offered.append((place.yaw, place.pitch))
    return offered
