"""Reads a checkpoint in the authors' format."""

import re
from collections import OrderedDict
from pathlib import Path
from typing import NamedTuple

import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from torch import Tensor, nn
from transformers import AutoTokenizer, CLIPTextConfig, CLIPTextModel

from ..errors import PanFusionError
from ..network.adapter import PanFusionAdapter
from .faults import list_some, unreadable

_UNETS = {"views": "mv_base_model.unet.", "pano": "mv_base_model.pano_unet."}
_PROCESSOR_LORA = re.compile(r"processor\.(to_[qkv]|to_out)_lora\.")
_MAX_MAPPED = 2**28  # bytes
_IGNORED = re.compile(r"^eval_metrics|\.position_ids$")

State = dict[str, Tensor]


class _Component(NamedTuple):
    model: nn.Module
    names: dict[str, str]  # the name in the checkpoint of each of its weights


def _stand_in(name: str) -> type:
    """Takes the place of a class or function that the file names, so that the real one is never
    imported or called.
    """
    if "dict" in name.lower():  # PyTorch's reader sets items on its own dictionaries only
        return type("Ignored", (), {"__new__": lambda *_: OrderedDict()})
    return type("Ignored", (), {"__init__": lambda *_: None, "__setstate__": lambda *_: None})


def read(path: Path) -> State:
    """The weights, memory-mapped, under one spelling of each name.

    Lightning's other objects are passed over.
    """
    try:
        others = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals([(_stand_in(name), name) for name in others]):
            stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:  # the zip reader and the unpickler each have a family of errors
        raise unreadable(path) from error
    state = stored.get("state_dict", {}) if isinstance(stored, dict) else {}
    if not any(key.startswith("mv_base_model.") for key in state):
        raise PanFusionError(
            f"{path} is not a PanFusion checkpoint. Other models must be .safetensors files"
        )

    def respell(key: str) -> str:
        key = _PROCESSOR_LORA.sub(r"\1.lora_layer.", key.replace("_orig_mod.", ""))
        return key.replace("to_out.lora_layer", "to_out.0.lora_layer").replace(".text_model.", ".")

    return {respell(key): value for key, value in state.items() if not _IGNORED.search(key)}


def _adapter_names(adapter: PanFusionAdapter) -> dict[str, str]:
    """The authors' name for each of the adapter's weights."""
    names = {
        f"lora.{adapter.lora_key(branch, path)}.{part}.weight": f"{prefix}{path}.lora_layer.{part}.weight"
        for branch, prefix in _UNETS.items()
        for path in adapter.config.lora_layers
        for part in ("down", "up")
    }
    levels = range(len(adapter.projections) // 2)
    for index, place in enumerate(
        [*(f"encoder.{i}" for i in levels), "mid", *(f"decoder.{i}" for i in levels)]
    ):
        for key in adapter.projections[index].state_dict():
            if key == "band_bits":
                name = "pe.freq_bands"
            elif key.startswith("to_"):
                name = f"transformer.attn1.{key}"
            else:
                name = f"transformer.{key}"
            names[f"projections.{index}.{key}"] = f"mv_base_model.cp_blocks_{place}.{name}"
    return names


def _empty_models(state: State, base: str) -> dict[str, _Component]:
    def under(prefix: str, model: nn.Module) -> _Component:
        return _Component(
            model, {key: prefix + key.removeprefix("text_model.") for key in model.state_dict()}
        )

    with init_empty_weights():
        unet = UNet2DConditionModel.from_config(
            UNet2DConditionModel.load_config(base, subfolder="unet")
        )
        vae = AutoencoderKL.from_config(AutoencoderKL.load_config(base, subfolder="vae"))
        adapter = PanFusionAdapter.from_unet(unet)
        models = {"unet": under(_UNETS["views"], unet), "vae": under("vae.", vae)}
        models["adapter"] = _Component(adapter, _adapter_names(adapter))
        if any(key.startswith("mv_base_model.pano_cn.") for key in state):
            controlnet = ControlNetModel.from_unet(unet, load_weights_from_unet=False)
            models["controlnet"] = under("mv_base_model.pano_cn.", controlnet)
        if any(key.startswith("text_encoder.") for key in state):
            encoder = CLIPTextModel(CLIPTextConfig.from_pretrained(base, subfolder="text_encoder"))
            models["text_encoder"] = under("text_encoder.", encoder)
    return models


def _check(state: State, models: dict[str, _Component], source: Path) -> None:
    shapes: dict[str, torch.Size] = {}
    for model, names in models.values():
        shapes |= {names[key]: weight.shape for key, weight in model.state_dict().items()}
    copies = {_UNETS["pano"] + key: name for key, name in models["unet"].names.items()}
    shapes |= {copy: shapes[name] for copy, name in copies.items()}

    def differs(copy: Tensor, weight: Tensor) -> bool:
        """By the first values alone, so that the second copy is never read into memory."""
        return not copy.is_meta and not torch.equal(copy.flatten()[:64], weight.flatten()[:64])

    faults = {
        "it lacks": shapes.keys() - state.keys(),
        "it has the unexpected": state.keys() - shapes.keys(),
        "the shape is wrong for": {
            key for key in shapes.keys() & state.keys() if state[key].shape != shapes[key]
        },
    }
    if not any(faults.values()):
        unequal = {copy for copy, name in copies.items() if differs(state[copy], state[name])}
        faults["its branches do not share their frozen"] = unequal
    if any(faults.values()):
        found = "; ".join(f"{fault} {list_some(keys)}" for fault, keys in faults.items() if keys)
        raise PanFusionError(f"{source} does not fit its base model: {found}")


def load_components(path: Path, base: str, dtype: torch.dtype) -> dict[str, object]:
    """The pipeline's components.

    The frozen UNet, which the checkpoint holds twice, is read once.
    """
    state = read(path)
    models = _empty_models(state, base)
    _check(state, models, path)
    components: dict[str, object] = {}
    mapped = 0  # bytes
    for name, (model, names) in models.items():
        weights = {}
        for key, stored in names.items():
            # Mapping the file anew lets go of the pages that have been read.
            if mapped > _MAX_MAPPED:
                state = read(path)
                mapped = 0
            mapped += state[stored].nbytes
            # Copied, so that the model does not change or crash when the file does.
            is_band = key.endswith("band_bits")
            weight = state[stored].to(
                torch.float32 if is_band or name == "vae" else dtype, copy=True
            )
            weights[key] = weight.view(torch.int32) if is_band else weight
        model.load_state_dict(weights, assign=True)
        components[name] = model.eval()
    if "text_encoder" in components:
        components["tokenizer"] = AutoTokenizer.from_pretrained(base, subfolder="tokenizer")
    return components | {"scheduler": DDIMScheduler.from_pretrained(base, subfolder="scheduler")}
