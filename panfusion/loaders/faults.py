"""Says what is wrong with a file of weights. Needs no torch, so a bad file is refused at once."""

import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ..errors import PanFusionError


@dataclass(frozen=True)
class Contents:
    """What the header of a .safetensors file says."""

    shapes: dict[str, list[int]]  # of each tensor
    metadata: dict[str, str]


def list_some(names: Collection[str]) -> str:
    return ", ".join(sorted(names)[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def unreadable(path: Path) -> PanFusionError:
    try:
        with path.open("rb") as file:
            start = file.read(256).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    except OSError as refusal:
        return PanFusionError(f"cannot read {path}: {refusal.strerror}")
    if start.startswith((b"<!doctype", b"<html", b"<?xml", b'{"error"')):
        cause = (
            "it is a web page, such as a sign-in or quota page, saved in place of the weights. "
            "Download it again"
        )
    elif start.startswith(b"version https://git-lfs"):
        cause = "it is a Git LFS pointer to the weights. Run 'git lfs pull'"
    elif zipfile.is_zipfile(path):
        cause = "it holds something other than weights and settings, which could run code"
    else:
        cause = "it is cut off, or not a file of weights. Download it again"
    return PanFusionError(f"cannot read {path}: {cause}")


def check_safetensors(path: Path) -> Contents:
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            return Contents(
                {name: file.get_slice(name).get_shape() for name in names}, file.metadata() or {}
            )
    except (OSError, SafetensorError) as error:
        raise unreadable(path) from error


def check(path: Path) -> None:
    """Refuse what is plainly not a whole file of weights."""
    if path.suffix.lower() == ".safetensors":
        check_safetensors(path)
    elif not zipfile.is_zipfile(path):
        raise unreadable(path)
