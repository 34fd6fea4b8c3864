"""Reads a checkpoint in the authors' format."""

import os
import pickle
import re
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from torch import Tensor
from transformers import AutoTokenizer, CLIPTextConfig, CLIPTextModel

from .errors import PanFusionError
from .model.adapter import PanFusionAdapter

_UNETS = {"views": "mv_base_model.unet.", "pano": "mv_base_model.pano_unet."}
_PROCESSOR_LORA = re.compile(r"processor\.(to_[qkv]|to_out)_lora\.")

State = dict[str, Tensor]


def _read(path: Path) -> State:
    """The weights, memory-mapped, under one spelling of each name."""
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)["state_dict"]
    except (OSError, RuntimeError, KeyError, pickle.UnpicklingError) as error:
        raise PanFusionError(f"cannot read {path} as a PanFusion checkpoint: {error}") from error

    def respell(key: str) -> str:
        key = _PROCESSOR_LORA.sub(r"\1.lora_layer.", key.replace("_orig_mod.", ""))
        return key.replace("to_out.lora_layer", "to_out.0.lora_layer")

    return {respell(key): value for key, value in state.items()}


def _under(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def _adapter_state(state: State, levels: int) -> State:
    weights = {}
    for branch, prefix in _UNETS.items():
        for key, value in _under(state, prefix).items():
            path, is_lora, part = key.partition(".lora_layer.")
            if is_lora:
                weights[f"lora.{PanFusionAdapter.lora_key(branch, path)}.{part}"] = value
    places = [*(f"encoder.{i}" for i in range(levels - 1)), "mid", *(f"decoder.{i}" for i in range(levels - 1))]
    for index, place in enumerate(places):
        for key, value in _under(state, f"mv_base_model.cp_blocks_{place}.").items():
            if key == "pe.freq_bands":
                key, value = "band_bits", value.float().view(torch.int32)
            weights[f"projections.{index}.{key.removeprefix('transformer.').removeprefix('attn1.')}"] = value
    return weights


def _text_state(state: State, model: Any) -> State:
    """transformers has moved CLIP's layers out of `text_model`, and no longer stores its positions."""
    names = {key.removeprefix("text_model."): key for key in model.state_dict()}
    stored = {key.removeprefix("text_model."): value for key, value in state.items() if "position_ids" not in key}
    return {names.get(key, key): value for key, value in stored.items()}


def load_components(path: str | os.PathLike[str], base: str | os.PathLike[str], dtype: torch.dtype) -> dict[str, Any]:
    """The pipeline's components. The frozen UNet, which the checkpoint holds twice, is read once."""
    state, base = _read(Path(path)), os.fspath(base)
    frozen = {key: value for key, value in _under(state, _UNETS["views"]).items() if ".lora_layer." not in key}
    components: dict[str, Any] = {"scheduler": DDIMScheduler.from_pretrained(base, subfolder="scheduler")}
    with init_empty_weights():
        unet = UNet2DConditionModel.from_config(UNet2DConditionModel.load_config(base, subfolder="unet"))
        vae = AutoencoderKL.from_config(AutoencoderKL.load_config(base, subfolder="vae"))
        models = {
            "unet": (unet, frozen),
            "vae": (vae, _under(state, "vae.")),
            "adapter": (PanFusionAdapter.from_unet(unet), _adapter_state(state, len(unet.down_blocks))),
        }
        if weights := _under(state, "mv_base_model.pano_cn."):
            models["controlnet"] = ControlNetModel.from_unet(unet, load_weights_from_unet=False), weights
        if weights := _under(state, "text_encoder."):
            encoder = CLIPTextModel(CLIPTextConfig.from_pretrained(base, subfolder="text_encoder"))
            models["text_encoder"] = encoder, _text_state(weights, encoder)
            components["tokenizer"] = AutoTokenizer.from_pretrained(base, subfolder="tokenizer")

    for name, (model, weights) in models.items():
        # Copied, so that the model does not change or crash when the mapped file does.
        wanted = torch.float32 if name == "vae" else dtype
        weights = {k: v.to(wanted if v.is_floating_point() else v.dtype, copy=True) for k, v in weights.items()}
        try:
            model.load_state_dict(weights, assign=True)
        except RuntimeError as error:
            raise PanFusionError(f"{path} does not fit the {name} of {base}: {error}") from error
        components[name] = model.eval()
    return components
