"""The files that a command reads and writes."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from panfusion.errors import PanFusionError
from panfusion.runtime.files import read

MAX_BYTES = {"layout": 600 * 2**20, "image": 2 * 2**30, "mask": 600 * 2**20, "photo": 2 * 2**30}
FORMATS = {".exr": "exr", ".hdr": "hdr", ".png": "png", ".jpg": "jpg", ".jpeg": "jpg"}


def read_input(field: str, path: Path) -> bytes:
    return read(path, MAX_BYTES[field], f"the {field}")


def check_output(output: Path, inputs: Iterable[tuple[str, Path]]) -> None:
    # As it will be written: `absent/../a.exr` does not exist, but is `a.exr`.
    target = output.resolve()
    if target.is_dir():
        raise PanFusionError(f"cannot write {output}: it is a folder")
    if output.suffix.lower() not in FORMATS:
        raise PanFusionError(
            f"cannot write {output}: its name must end in .exr, .hdr, .png or .jpg"
        )
    for field, path in inputs:
        if target.exists() and target.samefile(path):
            raise PanFusionError(f"cannot write {output}: it is the {field} that you gave as input")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise PanFusionError(f"cannot write {output}: it is read-only or not a plain file")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise PanFusionError(f"cannot write {output}: {error.strerror}") from error
