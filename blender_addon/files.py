"""Writes the files that the artist asks for."""

import os
from pathlib import Path

import bpy

from .link import Problem


def write_exr(filepath: str, data: bytes) -> None:
    """All or nothing."""
    if not filepath.lower().endswith(".exr"):
        raise Problem(f"'{filepath}' must end in .exr")
    path = Path(bpy.path.abspath(filepath)).expanduser().resolve()
    partial = path.with_name(f".{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        raise Problem(f"{path} cannot be written: {error.strerror}") from error
