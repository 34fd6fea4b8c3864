"""Reads a whole Stable Diffusion model from one .safetensors file, through diffusers."""

from pathlib import Path
from typing import Any

import diffusers
import torch

from ..errors import PanFusionError
from ..prompts import embed
from .faults import listed, shapes

COMPONENTS = ("vae", "unet", "scheduler", "text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2")


@torch.no_grad()
def predicts_noise(unet: Any, text: torch.Tensor) -> bool:
    """Given pure noise, a UNet that predicts the noise gives it back, and one that predicts v does not."""
    noise = torch.randn(1, unet.config.in_channels, 32, 32, generator=torch.Generator().manual_seed(0))
    output = unet(noise.to(unet.dtype), 999, text).sample.float()
    return bool(torch.cosine_similarity(output.flatten(), noise.flatten(), 0) > 0.7)


def load_components(path: Path, base: str, dtype: torch.dtype) -> dict[str, Any]:
    keys, metadata = shapes(path)
    is_xl = any(key.startswith("conditioner.") for key in keys)
    stock = diffusers.StableDiffusionXLPipeline if is_xl else diffusers.StableDiffusionPipeline
    try:
        vae = diffusers.AutoencoderKL.from_single_file(str(path), config=base, subfolder="vae", dtype=torch.float32)
        unwanted = {"add_watermarker": False} if is_xl else {"requires_safety_checker": False}
        pipe = stock.from_single_file(str(path), config=base, vae=vae, feature_extractor=None, dtype=dtype, **unwanted)
    except Exception as error:  # diffusers' converters raise whatever a missing key leads to
        cause = "it lacks some weights" if "meta tensor" in str(error) else f"{type(error).__name__}: {error}"
        raise PanFusionError(f"{path} is not a whole model of its family: {cause}") from error
    components = {name: pipe.components[name] for name in COMPONENTS if name in pipe.components}
    for name, model in components.items():
        weights = model.state_dict() if isinstance(model, torch.nn.Module) else {}
        if missing := [key for key, weight in weights.items() if weight.is_meta]:
            raise PanFusionError(f"{path} lacks its {name}'s {listed(missing)}")

    # Such a file has no config. SD 2 comes as a 512-pixel noise model and a 768-pixel v model, with the same keys.
    stated = "v" if "v_pred" in keys else metadata.get("modelspec.prediction_type")
    is_sd2 = any(key.startswith("cond_stage_model.model.") for key in keys)
    if stated is None and is_sd2:
        text = embed([(pipe.tokenizer, pipe.text_encoder)], [""], pipe.device).tokens
        stated = "epsilon" if predicts_noise(pipe.unet, text) else "v"
    options: dict[str, Any] = {"prediction_type": "v_prediction" if stated in ("v", "v_prediction") else "epsilon"}
    if "ztsnr" in keys:
        options |= {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    components["scheduler"] = type(pipe.scheduler).from_config(pipe.scheduler.config, **options)
    return components
