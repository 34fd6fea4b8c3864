"""The operators. They are the buttons, and also the interface for scripts and for `blender --command`."""

from . import adjust, generate, history, setup

CLASSES: tuple[type, ...] = (*generate.CLASSES, *adjust.CLASSES, *history.CLASSES, *setup.CLASSES)
