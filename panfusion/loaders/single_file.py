"""Reads a whole Stable Diffusion model from one .safetensors file, through diffusers."""

from pathlib import Path

import torch
from diffusers import AutoencoderKL, DiffusionPipeline, SchedulerMixin, UNet2DConditionModel

from ..errors import PanFusionError
from ..network.architectures import architecture_of
from .faults import Contents, check_safetensors, list_some

COMPONENTS = (
    "vae",
    "unet",
    "scheduler",
    "text_encoder",
    "tokenizer",
    "text_encoder_2",
    "tokenizer_2",
)


@torch.no_grad()
def predicts_noise(unet: UNet2DConditionModel, text: torch.Tensor) -> bool:
    """Given pure noise, a UNet that predicts the noise gives it back, and one that predicts v does
    not.
    """
    noise = torch.randn(
        1, unet.config.in_channels, 32, 32, generator=torch.Generator().manual_seed(0)
    )
    output = unet(noise.to(unet.dtype), 999, text).sample.float()
    return bool(torch.cosine_similarity(output.flatten(), noise.flatten(), 0) > 0.7)


@torch.no_grad()
def _predicts_v(stock: DiffusionPipeline, contents: Contents) -> bool:
    """Such a file has no config.

    SD 2 comes as a 512-pixel noise model and a 768-pixel v model, with the same keys.
    """
    if "v_pred" in contents.shapes:
        return True
    if (stated := contents.metadata.get("modelspec.prediction_type")) is not None:
        return stated in ("v", "v_prediction")
    is_sd2 = any(key.startswith("cond_stage_model.model.") for key in contents.shapes)
    if not is_sd2:
        return False
    text, _ = stock.encode_prompt("", stock.device, 1, do_classifier_free_guidance=False)
    return not predicts_noise(stock.unet, text)


def _scheduler(stock: DiffusionPipeline, contents: Contents) -> SchedulerMixin:
    options: dict[str, object] = {
        "prediction_type": "v_prediction" if _predicts_v(stock, contents) else "epsilon"
    }
    if "ztsnr" in contents.shapes:
        options |= {"rescale_betas_zero_snr": True, "timestep_spacing": "trailing"}
    return type(stock.scheduler).from_config(stock.scheduler.config, **options)


def load_components(path: Path, base: str, dtype: torch.dtype) -> dict[str, object]:
    contents = check_safetensors(path)
    try:
        architecture = architecture_of(UNet2DConditionModel.load_config(base, subfolder="unet"))
        vae = AutoencoderKL.from_single_file(
            str(path), config=base, subfolder="vae", dtype=torch.float32
        )
        stock = architecture.stock_pipeline().from_single_file(
            str(path),
            config=base,
            vae=vae,
            feature_extractor=None,
            dtype=dtype,
            **architecture.stock_options,
        )
    except NotImplementedError as error:
        # PyTorch's, when diffusers moves a weight that the file did not fill.
        raise PanFusionError(
            f"{path} is not a whole model of its family: it lacks some weights"
        ) from error
    except Exception as error:  # diffusers' converters raise whatever a missing key leads to
        raise PanFusionError(
            f"{path} is not a whole model of its family: {type(error).__name__}: {error}"
        ) from error
    components = {name: stock.components[name] for name in COMPONENTS if name in stock.components}
    for name, model in components.items():
        weights = model.state_dict() if isinstance(model, torch.nn.Module) else {}
        if missing := [key for key, weight in weights.items() if weight.is_meta]:
            raise PanFusionError(f"{path} lacks its {name}'s {list_some(missing)}")
    return components | {"scheduler": _scheduler(stock, contents)}
