"""The add-on's preferences.

They are the only place where a token is kept, so none goes into a .blend.
"""

import bpy
from bpy.props import StringProperty
from bpy.types import Context

from .ui.setup import draw_preferences


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__

    pairing: StringProperty(
        name="Pairing String",
        subtype="PASSWORD",
        description="What 'panfusion pair' prints on the backend's computer",
    )
    address: StringProperty(
        name="Address",
        description="The backend's host:port, if not the pairing string's. Both empty is this computer",
    )
    token: StringProperty(
        name="Token", subtype="PASSWORD", description="For a tunnel or an https address, unpaired"
    )
    program: StringProperty(
        name="Program",
        subtype="FILE_PATH",
        description="Your own 'panfusion' program, in place of the installed one",
    )

    def draw(self, context: Context) -> None:
        draw_preferences(self, context)
