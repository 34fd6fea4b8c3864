"""The preferences: the backend on this computer, its models, and backends on others."""

from contextlib import suppress

from bpy.types import AddonPreferences, Context, UILayout

from ..activity import activity
from ..jobs import backend_choice
from ..link import Problem, installer, local
from ..link.client import Pairing
from . import widgets


def is_missing() -> bool:
    """Whether there is no backend to use yet."""
    with suppress(Problem):
        backend = backend_choice.backend()
        return backend.is_local and not local.command(backend.program) and not local.recorded()
    return False


def _installation(layout: UILayout) -> None:
    row = layout.row()
    if installer.python() is None:
        row.label(
            text="Not installed" if is_missing() else "Not installed by the add-on", icon="INFO"
        )
        row.operator("panfusion.install", icon="IMPORT")
    else:
        outdated = installer.is_outdated()
        row.label(
            text="Installed, for another version" if outdated else "Installed", icon="CHECKMARK"
        )
        if outdated:
            row.operator("panfusion.install", text="Update Backend", icon="FILE_REFRESH")
        row.operator("panfusion.uninstall", icon="TRASH")


def _models(layout: UILayout, is_local: bool, in_use: str) -> None:
    row = layout.row()
    row.operator("panfusion.list_models", icon="FILE_REFRESH")
    if is_local:
        row.operator("panfusion.browse_model", text="Import Model...", icon="FILEBROWSER")
    for model in activity.models:
        line = layout.box().split(factor=0.75)
        text = line.column(align=True)
        icon = "CHECKMARK" if model.installed else "BLANK1"
        if model.default:
            icon = "SOLO_ON"
        text.label(
            text=f"{model.name}, {model.gigabytes:g} GB. Fits: {model.fits}",
            icon=icon,
            translate=False,
        )
        text.label(text=f"Licence: {model.licence}", icon="BLANK1", translate=False)
        line = line.row(align=True)
        if model.installed and model.kind == "panorama":
            choose = line.operator(
                "wm.context_set_string", text="Use", depress=model.name == in_use
            )
            choose.data_path = "scene.panfusion.model"
            choose.value = model.name
        if is_local and model.installed and model.name != "starter":
            line.operator("panfusion.remove_model").name = model.name
        elif is_local and model.downloadable:
            line.operator("panfusion.download_model").name = model.name


def _network(layout: UILayout, preferences: AddonPreferences) -> None:
    column = widgets.split_column(layout)
    paired = ""
    for name in ("pairing", "address"):
        column.prop(preferences, name)
    with suppress(Problem):
        paired = Pairing.parse(preferences.pairing).fingerprint
    row = layout.row()
    row.operator("panfusion.discover", icon="VIEWZOOM")
    if preferences.pairing or preferences.address:
        row.operator("panfusion.use_backend", text="Use This Computer")
    for one in activity.found or ():
        line = layout.box().split(factor=0.7)
        line.label(text=f"{one.name} ({one.address}): {one.device}, {one.model}", translate=False)
        if one.fingerprint == paired:
            line.operator("panfusion.use_backend").address = str(one.address)
        else:
            line.label(text="Paste its pairing string")


def draw_preferences(preferences: AddonPreferences, context: Context) -> None:
    layout = preferences.layout
    if activity.steps is not None:
        widgets.progress(layout)
    widgets.note(layout, context)
    layout.label(text="Backend on This Computer")
    _installation(layout)
    layout.label(text="Models")
    _models(layout, backend_choice.backend().is_local, context.scene.panfusion.model)
    layout.label(text="Backend on Another Computer")
    _network(layout, preferences)
    header, body = layout.panel("panfusion_advanced", default_closed=True)
    header.label(text="Advanced")
    if body is not None:
        for name in ("token", "program"):
            widgets.split_column(body).prop(preferences, name)
