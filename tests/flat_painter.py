"""A second implementation of the model interface.

It paints one colour, at once, and notes what it is asked.
"""

import numpy as np

from panfusion.painting.interface import Credit, NativeSize, Painter, Settings
from panfusion.runtime.monitor import Stage

COLOUR = np.float32([0.2, 0.4, 0.6])
WIDTH = 128


class FlatPainter(Painter):
    def __init__(self, installed, spec):
        self.name = installed.model.name
        self.calls = []

    def prepare(self, monitor, *, with_room=False):
        pass

    def native_size(self):
        return NativeSize(width=WIDTH, view=32, multiple=16, latent_pixel=2)

    def paint(self, options, monitor, room=None):
        self.calls.append((Stage.GENERATING, options, room))
        return np.tile(COLOUR, (WIDTH // 2, WIDTH, 1))

    def repaint(self, original, options, monitor, stage, room=None):
        self.calls.append((stage, options, room))
        change = original.strength * (1 if original.masks is None else original.masks)
        return original.pictures + change * (COLOUR - original.pictures)

    def refine(self, panorama, strength, options, monitor):
        self.calls.append((Stage.ADDING_DETAIL, options, None))
        return panorama

    def settings(self, options):
        return Settings(
            steps=options.steps or 1, guidance=1, views=False, dtype="float32", offload="none"
        )

    def credits(self, *, with_room):
        return [Credit("CC0", self.name), *([Credit("Room terms")] if with_room else [])]
