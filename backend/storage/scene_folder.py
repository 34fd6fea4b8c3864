"""The folder of an exploration. Its scene.json holds the digest of each file, and of itself."""

from collections.abc import Collection
from pathlib import Path

from panfusion.errors import PanFusionError
from panfusion.runtime.files import take_permissions

from .owned_files import OwnedFiles, listed_in_index

INDEX = "scene.json"
_PATTERNS = (INDEX, "scene.glb", "texture.exr", "sky.exr", "gaussians.ply", "step_[0-9][0-9].exr")


def _owned(folder: Path) -> OwnedFiles:
    return listed_in_index(folder / INDEX, "exploration", {"positions", "files", "header"})


def _present(folder: Path) -> list[Path]:
    return [file for pattern in _PATTERNS for file in folder.glob(pattern)]


def check_folder(folder: Path, inputs: Collection[Path]) -> None:
    """Refuse a folder in which an exploration would replace anything but an earlier one."""
    if folder.exists() and not folder.is_dir():
        raise PanFusionError(f"cannot write to {folder}: it is not a folder")
    owned = _owned(folder)
    for file in _present(folder):
        owned.check(file.name)
        if any(map(file.samefile, inputs)):
            raise PanFusionError(
                f"this would replace {file}, which is an input; choose another folder"
            )


def move_in(work: Path, folder: Path, inputs: Collection[Path]) -> None:
    """Put the files in `work` in the place of the earlier exploration."""
    check_folder(folder, inputs)
    owned = _owned(folder)
    for file in work.iterdir():
        take_permissions(file, folder / file.name)
    # The old index goes last and the new one comes first, so that every file is listed whenever
    # this is stopped.
    for file in reversed(_present(folder)):
        owned.release(file.name)
        file.unlink(missing_ok=True)
    for file in sorted(work.iterdir(), key=lambda file: file.name != INDEX):
        file.replace(folder / file.name)
