"""Downloads models, and imports the user's own."""

import re
import shutil
import tempfile
from pathlib import Path

from huggingface_hub import metadata_load

from ..errors import DownloadNeededError, PanFusionError
from ..loaders import faults
from ..runtime.monitor import Monitor, Stage
from . import hub, store
from .catalogue import CATALOGUE, FAMILIES, PARTS, Model, Sampling
from .choice import family_at, find, find_depth
from .store import Installed, Lora

IMPORTED_RANK = 10  # above the starter, and below the models that are known to paint panoramas


def stated_licence(folder: Path) -> str | None:
    """What a model card's front matter says."""
    try:
        licence = (metadata_load(folder / "README.md") or {}).get("license")
    except Exception:  # no card, or one that is not YAML
        return None
    return str(licence) if licence else None


def download(model: Model, monitor: Monitor) -> Installed:
    """Fetch a model.

    Its record is written as its files arrive, so that even a broken-off download can be removed.
    """
    assert model.source is not None
    parts = PARTS if model.family is None else FAMILIES[model.family].parts
    if model.unet:
        parts = ("vae", "text_encoder", "text_encoder_2")
    main = hub.plan(model.source, parts)
    unet = hub.plan(model.unet) if model.unet else None
    lora = hub.plan(model.lora) if model.lora else None
    plans = [one for one in (main, unet, lora) if one]
    found: dict[str, object] = {
        "gigabytes": round(sum(sum(one.sizes.values()) for one in plans) / 1e9, 2)
    }
    if model.name not in CATALOGUE:
        if not main.source.file and not (main.path / "model_index.json").exists():
            raise PanFusionError(
                f"{model.name} is not a Stable Diffusion pipeline: it has no model_index.json"
            )
        found["licence"] = model.licence or stated_licence(main.snapshot)
        if not main.source.file:
            found["family"] = family_at(main.path)
        if main.missing:
            monitor.say(f"Downloading {model.model_copy(update=found)}.")
    earlier = store.records().get(model.name)
    record = Installed(
        model=model.model_copy(update=found),
        path=main.path,
        unet=unet.path if unet else None,
        loras=(Lora(path=lora.path),) if lora else (),
        files=tuple(one.snapshot / name for one in plans for name in one.sizes),
        fetched=earlier.fetched if earlier else (),
    )
    for file in hub.download(plans, model.title or model.name, monitor):
        record = record.model_copy(update={"fetched": (*record.fetched, file)})
        store.save(record, store.folder_of(model.name))
    store.save(record, store.folder_of(model.name))
    return record


def ensure(wanted: Installed | Model, monitor: Monitor) -> Installed:
    """A model, downloaded if need be.

    One from the catalogue brings its depth ControlNet, so that rooms work too.
    """
    if isinstance(wanted, Installed):
        return wanted
    models = [wanted]
    depth = find_depth(wanted.family) if wanted.name in CATALOGUE else None
    if isinstance(depth, Model):
        models.append(depth)
    what = " and ".join(map(str, models)) if wanted.name in CATALOGUE else wanted.name
    if not monitor.may_download:
        raise DownloadNeededError(what)
    if wanted.name in CATALOGUE:
        monitor.say(f"Downloading {what}.")
    installed, *_ = [download(model, monitor) for model in models]
    return installed


def base_settings(family: str) -> str:
    """A folder with the configs and tokenizers of a family's base model, and none of its weights."""
    base = FAMILIES[family].base
    assert base is not None
    return str(hub.plan(base, ()).path)


def _convert(path: Path, base: str | None, target: Path, monitor: Monitor) -> None:
    from ..pipeline import PanFusionPipeline
    from ..runtime.hardware import weight_bytes

    monitor.progress(Stage.CONVERTING)
    pipe = PanFusionPipeline.from_single_file(path, base or base_settings("sd2"))
    hub.check_space(target, weight_bytes(*pipe.components.values()), f"the converted {path.name}")
    pipe.register_to_config(licence=CATALOGUE["panfusion"].licence)
    pipe.save_pretrained(target)


def import_model(
    source: str,
    monitor: Monitor,
    *,
    name: str | None = None,
    base: str | None = None,
    loras: tuple[Lora, ...] = (),
    sampling: Sampling | None = None,
    licence: str | None = None,
) -> Installed:
    """Give a name and settings to a checkpoint, a file, a folder or another model.

    A checkpoint is converted, and LoRAs are copied. A folder or a .safetensors file is used where
    it is.
    """
    path = Path(source).expanduser()
    is_checkpoint = path.is_file() and path.suffix.lower() != ".safetensors"
    if is_checkpoint:
        faults.check(path)
    for lora in loras:
        faults.check(lora.path)
    found = None if is_checkpoint else find(source)
    stem = path.resolve().name.removesuffix(".safetensors")
    name = name or (
        "panfusion" if is_checkpoint else re.sub(r"[^\w.]+", "-", stem.lower()).strip("-.")[:64]
    )
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise PanFusionError(
            f"{name!r} cannot be a model's name; give --name, of letters, digits, '.', '-' and '_'"
        )
    if store.folder_of(name).exists() or (
        name in CATALOGUE and not (is_checkpoint and name == "panfusion")
    ):
        raise PanFusionError(
            f"there is already a model named {name}; give another --name, or remove that one"
        )

    store.folder_of(name).parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=store.folder_of(name).parent) as scratch:
        folder = Path(scratch, "model")
        folder.mkdir()
        if found is None:
            _convert(path, base, folder / "weights", monitor)
            record = Installed(model=CATALOGUE["panfusion"], path=Path("weights"))
        else:
            record = ensure(found, monitor)
            if record.model.kind != "panorama":
                raise PanFusionError(f"{source} does not paint panoramas")
            if record.path.is_file() and (family := family_at(record.path)):
                base_settings(family)  # now, so that using it needs no network
        copies = []
        for index, lora in enumerate((*record.loras, *loras)):
            copies.append(Lora(path=Path(f"lora{index}.safetensors"), scale=lora.scale))
            shutil.copyfile(lora.path, folder / copies[-1].path)
        given = sampling.model_dump(exclude_none=True) if sampling else {}
        files = [*(folder / record.path).glob("*/*"), folder / record.path]
        model = Model(
            name=name,
            family=record.model.family,
            licence=licence or record.model.licence or stated_licence(record.path),
            gigabytes=round(sum(file.stat().st_size for file in files) / 1e9, 2),
            rank=max(record.model.rank, IMPORTED_RANK),
            sampling=record.model.sampling.model_copy(update=given),
        )
        store.save(
            record.model_copy(update={"model": model, "loras": tuple(copies), "fetched": ()}),
            folder,
        )
        folder.rename(store.folder_of(name))
    return store.records()[name]
