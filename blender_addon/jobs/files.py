"""Writes the files that the artist asks for."""

import os
import shutil
from pathlib import Path

import bpy

from ..link import Problem


def write_exr(filepath: str, data: bytes) -> None:
    """All or nothing."""
    if not filepath.lower().endswith(".exr"):
        raise Problem(f"'{filepath}' must end in .exr")
    path = Path(bpy.path.abspath(filepath)).expanduser().resolve()
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        if path.exists() and not os.access(path, os.W_OK):
            raise Problem(f"{path} cannot be written: it is read-only")
        partial.touch(0o600 if path.exists() else 0o666)
        partial.write_bytes(data)
        if path.is_file():
            shutil.copymode(path, partial)
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise Problem(f"{path} cannot be written: {error.strerror}") from error
