"""The operators.

They are the buttons, and also the interface for scripts and for `blender --command`.
"""

import bpy

from . import adjust, generate, history, setup

CLASSES: tuple[type[bpy.types.Operator], ...] = (
    *generate.CLASSES,
    *adjust.CLASSES,
    *history.CLASSES,
    *setup.CLASSES,
)
