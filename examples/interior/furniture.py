"""Furniture.

Each piece has its back at its frame's origin, or its middle if it has no back, and faces +Y.
"""

from itertools import product

import numpy as np
from mathutils import Euler

from . import finishes
from .shapes import Frame


class Furniture:
    def __init__(self) -> None:
        self.oak = finishes.wood("Oak", (0.56, 0.38, 0.21))
        self.walnut = finishes.wood("Walnut", (0.22, 0.11, 0.055))
        self.linen = finishes.fabric("Linen", (0.72, 0.68, 0.62))
        self.wool = finishes.fabric("Wool", (0.74, 0.72, 0.68))
        self.blue = finishes.fabric("Blue", (0.11, 0.19, 0.25))
        self.rust = finishes.fabric("Rust", (0.56, 0.19, 0.07))
        self.ochre = finishes.fabric("Ochre", (0.7, 0.45, 0.13))
        self.black = finishes.paint("Black", (0.02, 0.02, 0.02), 0.4)
        self.china = finishes.paint("China", (0.8, 0.78, 0.74), 0.3)
        self.brass = finishes.paint("Brass", (0.8, 0.58, 0.27), 0.3, metallic=1)
        self.leaf = finishes.paint("Leaf", (0.06, 0.17, 0.04), 0.4)
        self.sheer = finishes.sheer()
        self._rng = np.random.default_rng(3)

    def sofa(self, frame: Frame, seats: int = 3) -> None:
        half = 0.39 * seats
        cloth = self.blue if seats > 1 else self.linen
        for x, y in product((-half - 0.05, half + 0.05), (0.1, 0.82)):
            frame.rod((x, y, 0), (x, y, 0.17), 0.02, self.walnut)
        frame.box((-half, 0.04, 0.16), (half, 0.9, 0.29), cloth, 0.02)
        frame.box((-half, 0.02, 0.16), (half, 0.16, 0.72), cloth, 0.04)
        for side in (-1, 1):
            frame.box((side * half, 0.02, 0.16), (side * (half + 0.13), 0.9, 0.6), cloth, 0.04)
        for x in np.linspace(0.39 - half, half - 0.39, seats):
            frame.cushion((x, 0.55, 0.37), (0.78, 0.76, 0.18), cloth)
            frame.cushion((x, 0.25, 0.64), (0.77, 0.44, 0.19), cloth, (-78, 0, 0), 0.45)
        frame.cushion((half - 0.3, 0.43, 0.63), (0.46, 0.42, 0.16), self.rust, (-68, 4, 14), 1.1)
        if seats > 1:
            frame.cushion(
                (0.28 - half, 0.43, 0.64), (0.48, 0.46, 0.16), self.linen, (-68, -3, -16), 1.1
            )
            frame.cushion(
                (0.62 - half, 0.48, 0.6), (0.42, 0.36, 0.14), self.ochre, (-62, 5, -5), 1.1
            )

    def bed(self, frame: Frame) -> None:
        frame.box((-0.95, 0.02, 0), (0.95, 0.09, 1.05), self.oak, 0.01)
        frame.box((-0.87, 0.09, 0.1), (0.87, 2.12, 0.3), self.oak, 0.01)
        frame.cushion((0, 1.1, 0.41), (1.68, 2, 0.26), self.wool)
        frame.cushion((0, 1.6, 0.42), (1.78, 0.9, 0.3), self.blue)
        for side in (-1, 1):
            frame.cushion((side * 0.42, 0.33, 0.66), (0.72, 0.48, 0.18), self.linen, (-40, 0, 0), 1)
            frame.box((side * 1.02, 0.03, 0), (side * 1.42, 0.42, 0.45), self.walnut, 0.008)

    def _vase(self, frame: Frame, x: float, y: float, z: float, height: float) -> None:
        rise = np.linspace(0, 1, 14)
        radii = 0.1 + 0.24 * np.sin(np.pi * (0.15 + rise).clip(max=1)) ** 1.5
        frame.lathe((x, y, z), (np.stack([radii, rise], 1) * height).tolist(), self.china)

    def coffee_table(self, frame: Frame) -> None:
        frame.lathe(
            (0, 0, 0.35), [(0, 0), (0.48, 0), (0.52, 0.03), (0.52, 0.04), (0, 0.04)], self.oak
        )
        for turn in (0.5, 2.6, 4.7):
            x = np.cos(turn)
            y = np.sin(turn)
            frame.rod((0.42 * x, 0.42 * y, 0), (0.32 * x, 0.32 * y, 0.36), 0.02, self.oak)
        frame.box((-0.3, -0.1, 0.39), (0, 0.12, 0.42), self.china, 0.003)
        frame.box((-0.27, -0.08, 0.42), (-0.02, 0.1, 0.44), self.rust, 0.003)
        self._vase(frame, 0.2, -0.08, 0.39, 0.22)

    def dining_table(self, frame: Frame) -> None:
        frame.box((-0.9, -0.45, 0.71), (0.9, 0.45, 0.75), self.oak, 0.008)
        for x, y in product((-1, 1), repeat=2):
            frame.rod((0.82 * x, 0.38 * y, 0), (0.78 * x, 0.35 * y, 0.71), 0.028, self.oak)
            frame.box((0.2 * x, 0.42 * y, 0.43), (0.62 * x, 0.82 * y, 0.46), self.black, 0.01)
            frame.box((0.2 * x, 0.8 * y, 0.66), (0.62 * x, 0.82 * y, 0.82), self.black, 0.008)
            for across in (0.22, 0.6):
                frame.rod(
                    (across * x, 0.45 * y, 0), (across * x, 0.45 * y, 0.43), 0.012, self.black
                )
                frame.rod((across * x, 0.81 * y, 0), (across * x, 0.81 * y, 0.7), 0.012, self.black)
        self._vase(frame, 0.1, 0, 0.75, 0.3)

    def rug(self, frame: Frame, width: float, depth: float) -> None:
        frame.box((-width / 2, -depth / 2, 0), (width / 2, depth / 2, 0.014), self.wool, 0.006)

    def shelves(self, frame: Frame) -> None:
        covers = [self.china, self.rust, self.blue, self.linen, self.black, self.ochre, self.linen]
        for x, y in product((-0.5, 0.5), (0.04, 0.32)):
            frame.rod((x, y, 0), (x, y, 1.9), 0.01, self.black)
        for level, z in enumerate(np.linspace(0.15, 1.75, 5)):
            frame.box((-0.53, 0.02, z - 0.025), (0.53, 0.34, z), self.oak, 0.003)
            side = (-1) ** level
            x = 0.46
            for _ in range(self._rng.integers(7, 14)):
                thick, tall = self._rng.uniform((0.02, 0.19), (0.045, 0.28))
                cover = covers[self._rng.integers(len(covers))]
                frame.box((side * x, 0.08, z), (side * (x - thick), 0.28, z + tall), cover)
                x -= thick + 0.002
            self._vase(frame, -side * 0.28, 0.18, z, self._rng.uniform(0.14, 0.28))

    def pictures(self, frame: Frame) -> None:
        for x, first, second in ((-0.47, self.rust, self.blue), (0.47, self.ochre, self.black)):
            frame.box((x - 0.4, 0, 1.2), (x + 0.4, 0.03, 2.25), self.oak)
            frame.box((x - 0.38, 0, 1.22), (x + 0.38, 0.032, 2.23), self.wool)
            frame.rod((x * 0.88, 0, 1.85), (x * 0.88, 0.035, 1.85), 0.2, first)
            frame.box(
                (x * 1.1 - 0.17, 0, 1.42), (x * 1.1 + 0.17, 0.034, 1.75 if x < 0 else 1.5), second
            )

    def floor_lamp(self, frame: Frame) -> None:
        frame.lathe((0, 0, 0), [(0.15, 0), (0.15, 0.02), (0.011, 0.025), (0.011, 1.4)], self.brass)
        frame.lathe((0, 0, 1.32), [(0.23, 0), (0.18, 0.3)], self.linen)

    def plant(self, frame: Frame) -> None:
        frame.lathe(
            (0, 0, 0),
            [(0.14, 0), (0.19, 0.2), (0.2, 0.42), (0.18, 0.42), (0.18, 0.38), (0, 0.38)],
            self.china,
        )
        along, across = np.meshgrid(np.linspace(0, 1, 8), (-1, 0, 1), indexing="ij")
        width = 0.26 * np.sin(np.pi * along) ** 0.7 * across
        leaf = np.stack([along, width, 0.3 * np.abs(width) - 0.3 * along**2], -1)
        for top in ((0.16, 0.05, 1.75), (-0.2, 0.1, 1.45), (0.03, -0.2, 1.25)):
            frame.rod((0, 0, 0.38), top, 0.008, self.walnut)
            for index, share in enumerate(np.linspace(0.3, 1, 17)):
                turn = np.array(
                    Euler(
                        (self._rng.normal(0, 0.3), -self._rng.uniform(0.1, 1), 2.4 * index)
                    ).to_matrix()
                )
                base = np.multiply(top, share) + np.array([0, 0, 0.38 * (1 - share)])
                frame.grid(base + leaf @ turn.T * self._rng.uniform(0.22, 0.34), self.leaf)

    def curtain(self, frame: Frame, left: float, right: float, height: float) -> None:
        z, x = np.meshgrid(
            np.linspace(0.02, height, 4), np.arange(left, right, 0.015), indexing="ij"
        )
        frame.grid(
            np.stack([x, 0.12 + 0.035 * np.sin(48 * x + 1.5 * np.sin(9 * x + z / 2)), z], -1),
            self.sheer,
        )

    def lounge(self, x: float, y: float) -> None:
        """A sofa with its back at (x, y), facing -Y, and all that goes with it."""
        self.sofa(Frame("Sofa", x, y, 180))
        self.pictures(Frame("Picture", x, y, 180))
        self.rug(Frame("Rug", x, y - 1.65), 3.2, 2.2)
        self.coffee_table(Frame("Table", x, y - 1.65, z=0.014))
        self.floor_lamp(Frame("Floor Lamp", x + 1.6, y - 0.35))
