"""The models that this user has installed.

Each has a folder with a record, which says where its files are.
"""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from .. import STARTER
from ..errors import PanFusionError
from ..runtime.files import write
from ..runtime.home import home
from .catalogue import CATALOGUE, Frozen, Model

RECORD = "model.json"


class Lora(Frozen):
    path: Path
    scale: float = 1.0


class ModelSpec(Frozen):
    """Which model to run, and how."""

    name: str | None = None  # also a folder, a file or a hub id. None is the default one
    loras: tuple[Lora, ...] = ()  # beside the model's own
    device: str = "auto"
    compile: bool = False  # in the pauses between jobs


class Installed(Frozen):
    """A model and where it is. In a record, a relative path starts from the record's folder."""

    format: Literal[1] = 1
    model: Model
    path: Path  # a folder, or one file
    unet: Path | None = None
    loras: tuple[Lora, ...] = ()
    files: tuple[Path, ...] = ()  # what it uses of the hub's cache
    fetched: tuple[Path, ...] = ()  # those that were not there before

    @property
    def is_whole(self) -> bool:
        return all(
            path.exists() for path in (self.path, *self.files, *(lora.path for lora in self.loras))
        )


def folder_of(name: str) -> Path:
    return home() / "models" / name.replace("/", "--")


def save(installed: Installed, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write(folder / RECORD, installed.model_dump_json(indent=1, exclude_none=True).encode())


def records() -> dict[str, Installed]:
    """Every record, also of models that have lost files since."""
    found = {"starter": Installed(model=CATALOGUE["starter"], path=STARTER)}
    for path in sorted(home().glob(f"models/[!.]*/{RECORD}")):
        with suppress(FileNotFoundError):  # removed meanwhile
            try:
                one = Installed.model_validate_json(path.read_bytes())
            except ValidationError as error:
                raise PanFusionError(
                    f"{path} is damaged, or from a later version; update, or delete it"
                ) from error
            loras = tuple(
                Lora(path=path.parent / lora.path, scale=lora.scale) for lora in one.loras
            )
            found[one.model.name] = one.model_copy(
                update={"path": path.parent / one.path, "loras": loras}
            )
    return found


def installed() -> dict[str, Installed]:
    return {name: one for name, one in records().items() if one.is_whole}


def remove(name: str) -> None:
    """Delete what was downloaded or converted for a model alone.

    Files that were imported stay where they are.
    """
    from . import hub

    others = records()
    if name == "starter" or name not in others:
        raise PanFusionError(
            "the starter is part of the package" if name in others else f"{name} is not installed"
        )
    leaving = set(others.pop(name).fetched)
    for other in others.values():
        # The last model that uses them takes them away.
        if shared := leaving.intersection(other.files):
            leaving -= shared
            folder = folder_of(other.model.name)
            stored = Installed.model_validate_json((folder / RECORD).read_bytes())
            save(stored.model_copy(update={"fetched": (*stored.fetched, *shared)}), folder)
    hub.delete(leaving)
    shutil.rmtree(folder_of(name))
