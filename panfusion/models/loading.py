"""Turns an installed Stable Diffusion model into a pipeline."""

import json
from pathlib import Path
from typing import TypeVar

import diffusers
import psutil
import torch
import transformers

from ..errors import PanFusionError
from ..loaders import faults
from ..pipeline import PanFusionPipeline
from ..runtime.hardware import choose_dtype, free_memory
from ..runtime.monitor import Monitor
from .catalogue import FAMILIES, SCHEDULERS, Model, Sampling, family_of
from .choice import family_at, find_depth
from .install import base_settings, ensure, stated_licence
from .store import Installed

# For a Stable Diffusion model that states none.
USUAL_STEPS = 30
USUAL_GUIDANCE = 7.0

Pretrained = TypeVar("Pretrained", bound=diffusers.ModelMixin | diffusers.DiffusionPipeline)


def quiet_libraries() -> None:
    """For a program that reports its own progress."""
    for library in (diffusers, transformers):
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()


def _from_folder(kind: type[Pretrained], folder: Path, **options: object) -> Pretrained:
    """`kind.from_pretrained`, with whichever copy of the weights is there."""
    files = [
        file
        for file in (*folder.glob("*.*"), *folder.glob("*/*"))
        if file.suffix in (".safetensors", ".bin")
    ]
    half_only = {file.parent for file in files} - {
        file.parent for file in files if ".fp16" not in file.name
    }
    try:
        return kind.from_pretrained(folder, variant="fp16" if half_only else None, **options)
    except PanFusionError:
        raise
    except Exception as error:
        # diffusers, transformers and safetensors each have a family of errors.
        for file in files:
            faults.check(file)
        raise PanFusionError(f"cannot load the model in {folder}: {error}") from error


def _read_file(path: Path, dtype: torch.dtype) -> PanFusionPipeline:
    family = family_at(path)
    assert family is not None
    pipe = PanFusionPipeline.from_single_file(path, base_settings(family), dtype)
    pipe.register_to_config(default_steps=USUAL_STEPS, default_guidance=USUAL_GUIDANCE)
    if family == "sd2" and pipe.scheduler.config.prediction_type == "v_prediction":
        pipe.register_to_config(default_height=768)
    return pipe


def _read_folder(installed: Installed, dtype: torch.dtype) -> PanFusionPipeline:
    parts = {}
    if installed.unet is not None:
        parts["unet"] = _from_folder(diffusers.UNet2DConditionModel, installed.unet, dtype=dtype)
    pipe = _from_folder(
        PanFusionPipeline, installed.path, dtype={"default": dtype, "vae": torch.float32}, **parts
    )
    if "default_steps" not in json.loads((installed.path / "model_index.json").read_bytes()):
        pipe.register_to_config(default_steps=USUAL_STEPS, default_guidance=USUAL_GUIDANCE)
    return pipe


def _check_memory(model: Model, device: torch.device, dtype: torch.dtype) -> None:
    need = FAMILIES[model.family].parameters * dtype.itemsize if model.family else 0
    have = psutil.virtual_memory().total
    if need > have and (device.type != "cuda" or need > free_memory(device)):
        raise PanFusionError(
            f"{model.name} needs {need / 1e9:.0f} GB of memory, and there are {have / 1e9:.0f} GB"
        )


def _set_sampling(pipe: PanFusionPipeline, sampling: Sampling) -> None:
    given = {
        "prompt_template": sampling.template,
        "default_negative_prompt": sampling.negative,
        "default_height": sampling.height,
        "default_steps": sampling.steps,
        "default_guidance": sampling.guidance,
    }
    pipe.register_to_config(**{name: value for name, value in given.items() if value is not None})
    if sampling.scheduler or sampling.prediction_type:
        kind = (
            getattr(diffusers, SCHEDULERS[sampling.scheduler])
            if sampling.scheduler
            else type(pipe.scheduler)
        )
        prediction = sampling.prediction_type or pipe.scheduler.config.prediction_type
        pipe.scheduler = kind.from_config(pipe.scheduler.config, prediction_type=prediction)


def read(
    installed: Installed, device: torch.device, dtype: torch.dtype | None = None
) -> PanFusionPipeline:
    """The model with its LoRAs and its sampling, on the CPU but in the type that suits `device`."""
    model = installed.model
    if model.kind != "panorama":
        raise PanFusionError(
            f"{model.name} does not paint panoramas; 'panfusion models' lists those that do"
        )
    dtype = dtype or choose_dtype(device)
    _check_memory(model, device, dtype)
    pipe = (
        _read_file(installed.path, dtype)
        if installed.path.is_file()
        else _read_folder(installed, dtype)
    )
    for lora in installed.loras:
        pipe.merge_lora(lora.path, lora.scale)
    pipe.register_to_config(
        licence=model.licence or pipe.config.licence or stated_licence(installed.path)
    )
    _set_sampling(pipe, model.sampling)
    return pipe


def add_depth(pipe: PanFusionPipeline, monitor: Monitor) -> Model:
    """Give a model that has no layout ControlNet its family's depth ControlNet, and say which that
    is.
    """
    wanted = find_depth(family_of(pipe.unet.config.cross_attention_dim))
    if wanted is None:
        raise PanFusionError(
            "no public depth ControlNet fits this model, so it cannot follow a room; give no layout"
        )
    depth = ensure(wanted, monitor)
    controlnet = _from_folder(diffusers.ControlNetModel, depth.path, dtype=pipe.unet.dtype)
    if list(controlnet.config.block_out_channels) != list(pipe.unet.config.block_out_channels):
        raise PanFusionError(
            "this model's UNet is not of its family's shape, so it cannot follow a room"
        )
    pipe.register_modules(controlnet=controlnet)
    pipe.register_to_config(layout_encoding="inverse_depth")
    return depth.model
