"""Which model a name means, which fit this machine, and which is the default.

None of it needs torch.
"""

import json
import re
from enum import Enum, auto
from pathlib import Path

import psutil

from ..errors import PanFusionError
from ..loaders import faults
from ..runtime.machine import Machine
from . import store
from .catalogue import CATALOGUE, FAMILIES, RECOMMENDED, Frozen, Model, Source, family_of
from .store import Installed


def family_at(path: Path) -> str | None:
    """The family of the model in a folder or a .safetensors file."""
    if path.is_dir():
        try:
            return family_of(
                json.loads((path / "unet/config.json").read_bytes())["cross_attention_dim"]
            )
        except (OSError, ValueError, KeyError) as error:
            raise PanFusionError(
                f"{path} is not a model: it has no readable unet/config.json"
            ) from error
    shapes = faults.check_safetensors(path).shapes
    key = "model.diffusion_model.middle_block.1.transformer_blocks.0.attn2.to_k.weight"
    if key not in shapes or (family := family_of(shapes[key][1])) is None:
        is_lora = any("lora" in name for name in shapes)
        hint = ". It is a LoRA: give it with --lora" if is_lora else ""
        raise PanFusionError(f"{path} is not a whole SD 1.5, SD 2 or SDXL model{hint}")
    return family


def find(name: str) -> Installed | Model:
    """A model by its name, folder, file or hub id: `Installed` if it is here, or else what to
    download.
    """
    path = Path(name).expanduser()
    if name != "starter" and ((path / "model_index.json").is_file() or path.is_file()):
        if path.is_file() and path.suffix.lower() != ".safetensors":
            faults.check(path)
            raise PanFusionError(
                f"a checkpoint is converted once, before it is used: panfusion models import {name}"
            )
        # Results get passed around, so they name it without its path.
        return Installed(
            model=Model(name=path.resolve().name, family=family_at(path)), path=path.resolve()
        )
    # A hub id of the catalogue brings its trigger words and its other parts.
    for known in CATALOGUE.values():
        if (own := known.lora or known.unet or known.source) and own.repo.lower() == name.lower():
            name = known.name
    if (record := store.records().get(name)) and record.is_whole:
        return record
    if (model := record.model if record else CATALOGUE.get(name)) and model.source:
        return model
    if record is not None:
        raise PanFusionError(
            f"{name} has lost its files at {record.path}; remove it, and import it again"
        )
    if model is not None:
        raise PanFusionError(
            f"{name} is on no hub. Get last.ckpt from {model.page}, then 'panfusion models "
            "import' it"
        )
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not name.endswith((".safetensors", ".ckpt")):
        return Model(name=name, source=Source(repo=name))
    raise PanFusionError(
        f"there is no model folder, file or name {name!r}; 'panfusion models' lists the names"
    )


def find_depth(family: str | None) -> Installed | Model | None:
    """The ControlNet that lets a family's models follow a room, if there is one."""
    name = family and FAMILIES[family].depth
    return find(name) if name else None


class Fit(Enum):
    """How a model runs on a machine."""

    WHOLE = auto()
    OFFLOADED = auto()
    ON_THE_CPU = auto()
    TOO_LARGE = auto()


def _memory_to_load(family: str, machine: Machine) -> float:
    """Bytes of the computer's memory."""
    return FAMILIES[family].parameters * machine.weight_size + (
        2e9 if machine.device == "cuda" else 4e9
    )


def fit(model: Model, machine: Machine) -> Fit:
    if model.family is None:
        return Fit.WHOLE
    family = FAMILIES[model.family]
    if family.parameters * machine.weight_size + family.working_gigabytes * 1e9 < machine.memory:
        return Fit.WHOLE
    if psutil.virtual_memory().total < _memory_to_load(model.family, machine):
        return Fit.TOO_LARGE
    return Fit.ON_THE_CPU if machine.device == "cpu" else Fit.OFFLOADED


def describe_fit(model: Model, machine: Machine) -> str:
    found = fit(model, machine)
    if found is Fit.TOO_LARGE:
        assert model.family is not None
        return f"no, it needs {_memory_to_load(model.family, machine) / 1e9:.0f} GB of memory"
    return {Fit.WHOLE: "yes", Fit.OFFLOADED: "yes, with offloading", Fit.ON_THE_CPU: "yes, slowly"}[
        found
    ]


def default(machine: Machine) -> Installed | Model:
    """The best installed model that fits.

    With only the starter, a machine with a GPU gets the recommended one.
    """
    usable = [
        one for one in store.installed().values() if fit(one.model, machine) is not Fit.TOO_LARGE
    ]
    best = max(usable, key=lambda one: one.model.rank)
    can_do_better = machine.device != "cpu" and fit(RECOMMENDED, machine) is not Fit.TOO_LARGE
    return RECOMMENDED if best.model.name == "starter" and can_do_better else best


def model_of(found: Installed | Model) -> Model:
    return found.model if isinstance(found, Installed) else found


class Listing(Frozen):
    name: str
    title: str
    kind: str
    gigabytes: float
    licence: str
    fits: str
    installed: bool
    downloadable: bool
    default: bool


def listing(machine: Machine) -> list[Listing]:
    """The catalogue, and this user's own models."""
    records = store.records()
    chosen = model_of(default(machine)).name
    models = CATALOGUE | {
        name: one.model for name, one in records.items() if one.is_whole or name not in CATALOGUE
    }
    return [
        Listing(
            name=name,
            title=CATALOGUE[name].title if name in CATALOGUE else name,
            kind=model.kind,
            gigabytes=model.gigabytes,
            licence=model.licence or "not stated",
            fits=describe_fit(model, machine),
            installed=name in records and records[name].is_whole,
            downloadable=model.source is not None,
            default=name == chosen,
        )
        for name, model in sorted(
            models.items(), key=lambda item: (item[1].kind != "panorama", -item[1].rank)
        )
    ]
