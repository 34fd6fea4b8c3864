"""Turns an installed model into a pipeline that fits the device."""

import json
from pathlib import Path
from typing import Any

import diffusers
import psutil
import torch

from ..errors import PanFusionError
from ..hardware import choose_dtype, free_memory
from ..memory import OFFLOADS, Offload, choose_offload
from ..monitor import Monitor
from ..pipeline import PanFusionPipeline
from ..weights import faults
from .catalogue import FAMILIES, SCHEDULERS, Model, family_of
from .choice import family_at, find
from .install import base_settings, ensure, stated_licence
from .store import Installed

PLAIN = {"default_steps": 30, "default_guidance": 7.0}  # for a Stable Diffusion model that states none


def _from_folder(kind: Any, folder: Path, **options: Any) -> Any:
    """`kind.from_pretrained`, with whichever copy of the weights is there."""
    files = [file for file in (*folder.glob("*.*"), *folder.glob("*/*")) if file.suffix in (".safetensors", ".bin")]
    half_only = {file.parent for file in files} - {file.parent for file in files if ".fp16" not in file.name}
    try:
        return kind.from_pretrained(folder, variant="fp16" if half_only else None, **options)
    except PanFusionError:
        raise
    except Exception as error:  # diffusers, transformers and safetensors each have a family of errors
        for file in files:
            faults.check(file)
        raise PanFusionError(f"cannot load the model in {folder}: {error}") from error


def _read(installed: Installed, dtype: torch.dtype) -> tuple[PanFusionPipeline, bool]:
    """The pipeline, and whether its files state their own sampling."""
    if installed.path.is_file():
        family = family_at(installed.path)
        assert family is not None
        pipe = PanFusionPipeline.from_single_file(installed.path, base_settings(family), dtype)
        if family == "sd2" and pipe.scheduler.config.prediction_type == "v_prediction":
            pipe.register_to_config(default_height=768)
        return pipe, False
    options: dict[str, Any] = {"dtype": {"default": dtype, "vae": torch.float32}}
    if installed.unet is not None:
        options["unet"] = _from_folder(diffusers.UNet2DConditionModel, installed.unet, dtype=dtype)
    pipe = _from_folder(PanFusionPipeline, installed.path, **options)
    return pipe, "default_steps" in json.loads((installed.path / "model_index.json").read_bytes())


def place(pipe: PanFusionPipeline, device: torch.device, offload: Offload | None = None) -> None:
    """Put a pipeline that is on the CPU where it runs: as `offload` says, or as the device's free memory allows."""
    offload = offload or choose_offload(pipe, free_memory(device, pipe))
    if offload == "none":
        pipe.remove_all_hooks()
        pipe.to(device)
        for model in filter(None, (pipe.unet, pipe.controlnet, pipe.vae)):  # or each convolution would do it, each time
            model.to(memory_format=torch.channels_last)
    elif offload == "model" or device.type == "cpu":
        pipe.enable_model_cpu_offload(device=device)
    else:
        pipe.enable_sequential_cpu_offload(device=device)


def economise(pipe: PanFusionPipeline) -> bool:
    """Go over to the next way of running that takes less memory, if there is one."""
    before = pipe.placement
    place(pipe, before.device, OFFLOADS[min(OFFLOADS.index(before.offload) + 1, len(OFFLOADS) - 1)])
    return pipe.placement != before


def add_depth(pipe: PanFusionPipeline, monitor: Monitor) -> Model:
    """Give a model that has no layout ControlNet its family's depth ControlNet, and say which that is."""
    if (family := family_of(pipe.unet.config.cross_attention_dim)) is None:
        raise PanFusionError("no public depth ControlNet fits this model, so it cannot follow a room; give no layout")
    depth = ensure(find(FAMILIES[family].depth), monitor)
    controlnet = _from_folder(diffusers.ControlNetModel, depth.path, dtype=pipe.unet.dtype)
    if list(controlnet.config.block_out_channels) != list(pipe.unet.config.block_out_channels):
        raise PanFusionError("this model's UNet is not of its family's shape, so it cannot follow a room")
    pipe.register_modules(controlnet=controlnet)
    pipe.register_to_config(layout_encoding="inverse_depth")
    return depth.model


def read(installed: Installed, device: torch.device, dtype: torch.dtype | None = None) -> PanFusionPipeline:
    """The model with its LoRAs and its sampling, on the CPU but in the type that suits `device`."""
    model, dtype = installed.model, dtype or choose_dtype(device)
    if model.kind != "panorama":
        raise PanFusionError(f"{model.name} does not paint panoramas; 'panfusion models' lists those that do")
    need, have = (
        FAMILIES[model.family].parameters * dtype.itemsize if model.family else 0,
        psutil.virtual_memory().total,
    )
    if need > have and (device.type != "cuda" or need > free_memory(device)):
        raise PanFusionError(f"{model.name} needs {need / 1e9:.0f} GB of memory, and there are {have / 1e9:.0f} GB")
    pipe, states_sampling = _read(installed, dtype)
    for lora in installed.loras:
        pipe.merge_lora(lora.path, lora.scale)

    sampling = model.sampling
    given = {
        "prompt_template": sampling.template,
        "default_negative_prompt": sampling.negative,
        "default_height": sampling.height,
        "default_steps": sampling.steps,
        "default_guidance": sampling.guidance,
        "licence": model.licence or pipe.config.licence or stated_licence(installed.path),
    }
    pipe.register_to_config(**({} if states_sampling else PLAIN) | {k: v for k, v in given.items() if v is not None})
    if sampling.scheduler or sampling.prediction_type:
        kind = getattr(diffusers, SCHEDULERS[sampling.scheduler]) if sampling.scheduler else type(pipe.scheduler)
        prediction = sampling.prediction_type or pipe.scheduler.config.prediction_type
        pipe.scheduler = kind.from_config(pipe.scheduler.config, prediction_type=prediction)
    return pipe
