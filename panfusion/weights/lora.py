"""Merges a user's LoRA, through diffusers and peft."""

from pathlib import Path
from typing import Any

import diffusers
from safetensors.torch import load_file

from ..errors import PanFusionError
from .faults import shapes
from .single_file import COMPONENTS


def merge(pipe: Any, path: Path, scale: float) -> None:
    shapes(path)
    parts = {name: part for name in COMPONENTS if (part := getattr(pipe, name)) is not None}
    if pipe.text_encoder_2 is not None:
        stock = diffusers.StableDiffusionXLPipeline(**parts, add_watermarker=False)
    else:
        unused = {"text_encoder": None, "tokenizer": None, "safety_checker": None, "feature_extractor": None}
        stock = diffusers.StableDiffusionPipeline(**(unused | parts), requires_safety_checker=False)
    try:
        stock.load_lora_weights(load_file(path), adapter_name="user")
        if not stock.get_list_adapters():
            raise ValueError("none of its layers is one of the model's")
        stock.fuse_lora(lora_scale=scale, safe_fusing=True)
    except Exception as error:  # diffusers' converters raise whatever an unknown key leads to
        cause = " ".join(str(error).split())[:300]
        raise PanFusionError(f"{path} is not a LoRA for this model's family: {cause}") from error
    finally:
        stock.unload_lora_weights()
