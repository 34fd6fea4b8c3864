"""Which backend the preferences and the environment name."""

import os
from types import SimpleNamespace

import bpy

from .. import __package__ as ADDON
from ..link.generation import Backend


def preferences() -> bpy.types.AddonPreferences | SimpleNamespace:
    """Blank ones, if a script has registered the add-on without enabling it."""
    addon = bpy.context.preferences.addons.get(ADDON)
    return (
        addon.preferences
        if addon
        else SimpleNamespace(address="", token="", program="", pairing="")
    )


def backend() -> Backend:
    """The environment comes before the preferences.

    A stored token goes to the stored address only.
    """
    stored = preferences()
    address = stored.address
    token = stored.token
    pairing = stored.pairing
    override = os.environ.get("PANFUSION_URL", "").strip()
    if override and override != address.strip():
        if address.strip():
            token = ""
        address = override
        pairing = ""
    if "panfusion://" in address:
        pairing = address
        address = ""
    program = os.path.expanduser(bpy.path.abspath(stored.program.strip().strip('"')))
    return Backend(
        address, os.environ.get("PANFUSION_TOKEN") or token, program, bpy.app.online_access, pairing
    )
