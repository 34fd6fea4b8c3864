"""PanFusion for Blender: light a scene from a sentence."""

import bpy

from . import operators, panel, settings
from .link import local

_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    (*settings.CLASSES, *operators.CLASSES, *panel.CLASSES)
)


def register() -> None:
    _register_classes()
    bpy.types.Scene.panfusion = bpy.props.PointerProperty(type=settings.SceneSettings)


def unregister() -> None:
    operators.activity.stop()
    local.stop()
    del bpy.types.Scene.panfusion
    _unregister_classes()
