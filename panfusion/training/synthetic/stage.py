"""A scene as plain arrays: coloured triangles and lights, with the viewer at the origin."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from .plan import Plan

_BOX = np.array([(x, y, z) for z in (0, 1) for y in (0, 1) for x in (0, 1)], dtype=float)
_BOX_QUADS = np.array(
    [(0, 2, 3, 1), (4, 5, 7, 6), (0, 1, 5, 4), (2, 6, 7, 3), (0, 4, 6, 2), (1, 3, 7, 5)]
)


@dataclass(frozen=True)
class Light:
    kind: str  # Blender's name: POINT, AREA or SUN
    power: np.ndarray  # per channel
    position: ArrayLike = (0, 0, 0)
    direction: ArrayLike = (0, 0, -1)
    size: float = 0.1


@dataclass
class Stage:
    """Shapes are given in the current `frame`: rows are its x, y and z axes and its origin."""

    triangles: list[np.ndarray] = field(default_factory=list)
    # Per triangle: albedo (3), glow (3), gloss.
    surfaces: list[np.ndarray] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    frame: np.ndarray = field(default_factory=lambda: np.eye(4, 3))
    # Stands in for the later bounces.
    ambient: np.ndarray = field(default_factory=lambda: np.zeros(3))
    plan: Plan | None = None  # of its walls

    def place(self, origin: ArrayLike, angle: float = 0) -> None:
        cos = np.cos(angle)
        sin = np.sin(angle)
        self.frame = np.array([(cos, sin, 0), (-sin, cos, 0), (0, 0, 1), origin])

    def to_world(self, points: ArrayLike) -> np.ndarray:
        return np.asarray(points) @ self.frame[:3] + self.frame[3]

    def quads(
        self, corners: np.ndarray, color: ArrayLike, glow: ArrayLike = 0, gloss: float = 0
    ) -> None:
        """Add (n, 4, 3) corners, with one colour or one each."""
        surface = np.empty((len(corners), 7))
        surface[:, :3] = np.clip(color, 0, 0.92)
        surface[:, 6] = gloss
        surface[:, 3:6] = np.asarray(glow) + surface[:, :3] * self.ambient
        self.triangles.append(self.to_world(corners)[:, [(0, 1, 2), (0, 2, 3)]].reshape(-1, 3, 3))
        self.surfaces.append(surface.repeat(2, 0))

    def grid(
        self, points: np.ndarray, color: ArrayLike, glow: ArrayLike = 0, gloss: float = 0
    ) -> None:
        """Add the sheet through (rows, columns, 3) points."""
        corners = np.stack([points[:-1, :-1], points[:-1, 1:], points[1:, 1:], points[1:, :-1]], 2)
        self.quads(corners.reshape(-1, 4, 3), color, glow, gloss)

    def box(
        self,
        low: ArrayLike,
        high: ArrayLike,
        color: ArrayLike,
        glow: ArrayLike = 0,
        gloss: float = 0,
    ) -> None:
        self.quads(
            (np.asarray(low) + _BOX * np.subtract(high, low))[_BOX_QUADS], color, glow, gloss
        )

    def lathe(
        self, base: ArrayLike, profile: ArrayLike, color: ArrayLike, glow: ArrayLike = 0
    ) -> None:
        """Add an upright round shape from its (radius, height) outline."""
        radius, height = np.asarray(profile).T[..., None]
        turn = np.linspace(0, 2 * np.pi, 10)
        rings = np.stack(
            np.broadcast_arrays(radius * np.cos(turn), radius * np.sin(turn), height), -1
        )
        self.grid(rings + np.asarray(base), color, glow)

    def ball(self, centre: ArrayLike, radius: float, color: ArrayLike, glow: ArrayLike = 0) -> None:
        arc = np.linspace(0, np.pi, 6)
        self.lathe(centre, radius * np.stack([np.sin(arc), -np.cos(arc)], -1), color, glow)
