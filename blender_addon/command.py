"""`blender --background scene.blend --command panfusion STEP [+ STEP ...]`.

Each step is one of the operators.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path

import bpy

from . import operators

_FIRST = {"prompt", "filepath", "index"}  # the arguments that need no name
_FOR_THE_PANEL = {"cancel", "hide", "browse_model", "new_mask"}
_FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".exr": "OPEN_EXR",
    ".tif": "TIFF",
    ".tiff": "TIFF",
}
# In the order in which they must be set, since each limits the next. Only Blender 5 has the first.
_FORMAT_SETTINGS = ("media_type", "file_format", "color_mode", "color_depth")


def _render(filepath: str) -> None:
    """Render the current frame"""
    render = bpy.context.scene.render
    output = render.image_settings
    kind = _FORMATS.get(Path(filepath).suffix.lower())
    if kind is None and render.is_movie_format:
        raise RuntimeError(
            f"The scene's output is a video, so {filepath} must end in .png, .jpg, .exr or .tif"
        )
    path = render.filepath
    before = {name: getattr(output, name) for name in _FORMAT_SETTINGS if hasattr(output, name)}
    try:
        render.filepath = filepath
        if kind is not None:
            if "media_type" in before:
                output.media_type = "IMAGE"
            output.file_format = kind
        bpy.ops.render.render(write_still=True)
    finally:
        render.filepath = path
        for name, value in before.items():
            if getattr(output, name) != value:
                setattr(output, name, value)


def _save(filepath: str) -> None:
    """Save the .blend"""
    bpy.ops.wm.save_as_mainfile(filepath=filepath)


def _absolute(text: str) -> str:
    return text if text.startswith("//") else str(Path(text).expanduser().absolute())


def _image(text: str) -> str:
    """An image of the file by its name, or else one from disk."""
    return (
        text
        if text in bpy.data.images
        else bpy.data.images.load(_absolute(text), check_existing=True).name
    )


def _add_argument(
    step: argparse.ArgumentParser, prop: bpy.types.Property, is_required: bool
) -> None:
    name = prop.identifier
    flag = "--" + name.replace("_", "-")
    text = prop.description or prop.name
    if prop.type == "BOOLEAN":
        step.add_argument(
            flag, action=argparse.BooleanOptionalAction, default=argparse.SUPPRESS, help=text
        )
        return
    is_positional = name in _FIRST or is_required
    nargs = "?" if name == "prompt" else None
    argument = step.add_argument(
        name if is_positional else flag, nargs=nargs, default=argparse.SUPPRESS, help=text
    )
    readers: dict[str, Callable[[str], object]]
    readers = {
        "filepath": _absolute,
        "photo": _image,
        "mask": _image,
        "INT": int,
        "FLOAT": float,
        "ENUM": str.upper,
    }
    argument.type = readers.get(name) or readers.get(prop.type, str)
    if prop.type == "ENUM":
        argument.choices = prop.enum_items.keys()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "blender scene.blend --command panfusion", epilog="Join steps with +."
    )
    steps = parser.add_subparsers(required=True, metavar="STEP")
    for kind in operators.CLASSES:
        if (name := kind.bl_idname.partition(".")[2]) not in _FOR_THE_PANEL:
            operator = getattr(bpy.ops.panfusion, name)
            step = steps.add_parser(name.replace("_", "-"), help=kind.__doc__)
            step.set_defaults(run=partial(operator, "EXEC_DEFAULT"))
            for prop in operator.get_rna_type().properties[1:]:
                if not prop.is_hidden:
                    _add_argument(step, prop, name in ("download_model", "remove_model"))
    for function in (_render, _save):
        step = steps.add_parser(function.__name__.lstrip("_"), help=function.__doc__)
        step.set_defaults(run=function)
        step.add_argument("filepath", type=_absolute)
    return parser


def main(arguments: list[str]) -> int:
    """All steps are checked before the first runs."""
    parser = _parser()
    groups = [list(words) for plus, words in groupby(arguments, "+".__eq__) if not plus]
    try:
        for step in [vars(parser.parse_args(words)) for words in groups or [[]]]:
            step.pop("run")(**step)
    except SystemExit as refusal:
        return int(refusal.code or 0)
    except RuntimeError as error:
        print("panfusion:", str(error).strip().removeprefix("Error: "), file=sys.stderr)
        return 1
    return 0
