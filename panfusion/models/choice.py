"""Which model a name means, which fit this machine, and which is the default. None of it needs torch."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import psutil

from ..errors import PanFusionError
from ..weights import faults
from . import store
from .catalogue import CATALOGUE, FAMILIES, RECOMMENDED, Frozen, Model, Source, family_of
from .store import Installed


def family_at(path: Path) -> str | None:
    """The family of the model in a folder or a .safetensors file."""
    if path.is_dir():
        try:
            return family_of(json.loads((path / "unet/config.json").read_bytes())["cross_attention_dim"])
        except (OSError, ValueError, KeyError) as error:
            raise PanFusionError(f"{path} is not a model: it has no readable unet/config.json") from error
    shapes = faults.shapes(path)[0]
    key = "model.diffusion_model.middle_block.1.transformer_blocks.0.attn2.to_k.weight"
    if key not in shapes or (family := family_of(shapes[key][1])) is None:
        hint = ". It is a LoRA: give it with --lora" * any("lora" in name for name in shapes)
        raise PanFusionError(f"{path} is not a whole SD 1.5, SD 2 or SDXL model{hint}")
    return family


def find(name: str) -> Installed | Model:
    """A model by its name, folder, file or hub id: `Installed` if it is here, or else what to download."""
    path = Path(name).expanduser()
    if name != "starter" and ((path / "model_index.json").is_file() or path.is_file()):
        if path.is_file() and path.suffix.lower() != ".safetensors":
            faults.check(path)
            raise PanFusionError(f"a checkpoint is converted once, before it is used: panfusion models import {name}")
        # Results get passed around, so they name it without its path.
        return Installed(model=Model(name=path.resolve().name, family=family_at(path)), path=path.resolve())
    for known in CATALOGUE.values():  # a hub id of the catalogue brings its trigger words and its other parts
        if (own := known.lora or known.unet or known.source) and own.repo.lower() == name.lower():
            name = known.name
    if (record := store.records().get(name)) and record.is_whole:
        return record
    if (model := record.model if record else CATALOGUE.get(name)) and model.source:
        return model
    if record is not None:
        raise PanFusionError(f"{name} has lost its files at {record.path}; remove it, and import it again")
    if model is not None:
        raise PanFusionError(f"{name} is on no hub. Get last.ckpt from {model.page}, then 'panfusion models import' it")
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and not name.endswith((".safetensors", ".ckpt")):
        return Model(name=name, source=Source(repo=name))
    raise PanFusionError(f"there is no model folder, file or name {name!r}; 'panfusion models' lists the names")


@dataclass(frozen=True)
class Machine:
    """What `hardware.describe` finds. Left alone, it is a computer with no GPU."""

    device: str = "cpu"
    name: str = "CPU"
    memory: int = 0  # bytes, of the GPU
    weight_size: int = 4  # bytes


def fit(model: Model, machine: Machine) -> str:
    """Whether a model runs on a machine: 'yes', 'yes, ...' or 'no, ...'."""
    if model.family is None:
        return "yes"
    weights = FAMILIES[model.family].parameters * machine.weight_size
    if weights + (10e9 if model.family == "sdxl" else 3e9) < machine.memory:
        return "yes"
    if psutil.virtual_memory().total < (need := weights + (2e9 if machine.device == "cuda" else 4e9)):
        return f"no, it needs {need / 1e9:.0f} GB of memory"
    return "yes, slowly" if machine.device == "cpu" else "yes, with offloading"


def default(machine: Machine) -> Installed | Model:
    """The best installed model that fits. With only the starter, a machine with a GPU gets the recommended one."""
    here = [one for one in store.installed().values() if fit(one.model, machine).startswith("yes")]
    best = max(here, key=lambda one: one.model.rank)
    deserves_more = machine.device != "cpu" and fit(RECOMMENDED, machine).startswith("yes")
    return RECOMMENDED if best.model.name == "starter" and deserves_more else best


def described(found: Installed | Model) -> Model:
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
    records, chosen = store.records(), described(default(machine)).name
    models = CATALOGUE | {name: one.model for name, one in records.items() if one.is_whole or name not in CATALOGUE}
    return [
        Listing(
            name=name,
            title=CATALOGUE[name].title if name in CATALOGUE else name,
            kind=model.kind,
            gigabytes=model.gigabytes,
            licence=model.licence or "not stated",
            fits=fit(model, machine),
            installed=name in records and records[name].is_whole,
            downloadable=model.source is not None,
            default=name == chosen,
        )
        for name, model in sorted(models.items(), key=lambda item: (item[1].kind != "panorama", -item[1].rank))
    ]
