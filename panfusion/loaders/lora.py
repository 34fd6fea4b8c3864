"""Merges a user's LoRA into a pipeline's weights, through diffusers and peft."""

from pathlib import Path

from diffusers.loaders import StableDiffusionXLLoraLoaderMixin
from safetensors.torch import load_file

from ..errors import PanFusionError
from .faults import check_safetensors


def merge(pipe: StableDiffusionXLLoraLoaderMixin, path: Path, scale: float) -> None:
    check_safetensors(path)
    if any(pipe.get_list_adapters().values()):
        raise PanFusionError(
            "merge_lora would drop the LoRAs that are loaded; call unload_lora_weights first"
        )
    try:
        pipe.load_lora_weights(load_file(path), adapter_name="user")
        if not pipe.get_list_adapters():
            raise ValueError("none of its layers is one of the model's")
        pipe.fuse_lora(lora_scale=scale, safe_fusing=True)
    except Exception as error:  # diffusers' converters raise whatever an unknown key leads to
        cause = " ".join(str(error).split())[:300]
        raise PanFusionError(f"{path} is not a LoRA for this model's family: {cause}") from error
    finally:
        pipe.unload_lora_weights()
