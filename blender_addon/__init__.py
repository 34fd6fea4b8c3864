"""PanFusion for Blender: light a scene from a sentence."""

import bpy

from . import command, operators, preferences, settings
from .activity import activity
from .link import local
from .scene import nodes, sun_lamp
from .ui import sidebar, widgets

_register_classes, _unregister_classes = bpy.utils.register_classes_factory(
    (preferences.Preferences, *settings.CLASSES, *operators.CLASSES, *sidebar.CLASSES)
)
_commands: list[object] = []


@bpy.app.handlers.persistent
def _before_render(*_: object) -> None:
    local.unload()


@bpy.app.handlers.persistent
def _before_load(*_: object) -> None:
    activity.forget_scene()


@bpy.app.handlers.persistent
def _after_change(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.mode == "VIEWPORT":
        nodes.follow_renames(scene.world)
        sun_lamp.update()
        sun_lamp.refresh_viewport(scene, depsgraph)


_HANDLERS = (
    (bpy.app.handlers.render_init, _before_render),
    (bpy.app.handlers.load_pre, _before_load),
    (bpy.app.handlers.depsgraph_update_post, _after_change),
)


def register() -> None:
    _register_classes()
    bpy.types.Scene.panfusion = bpy.props.PointerProperty(type=settings.SceneSettings)
    for handlers, handler in _HANDLERS:
        handlers.append(handler)
    _commands.append(bpy.utils.register_cli_command("panfusion", command.main))


def unregister() -> None:
    activity.stop()
    activity.forget_scene()
    local.stop()
    widgets.release()
    bpy.utils.unregister_cli_command(_commands.pop())
    for handlers, handler in _HANDLERS:
        handlers.remove(handler)
    del bpy.types.Scene.panfusion
    _unregister_classes()
