"""Checks the arguments of a pipeline's call, and turns them into what the denoising loop takes."""

from typing import Any

import torch
import torch.nn.functional as F
from diffusers.utils.torch_utils import randn_tensor
from torch import Tensor

from . import sphere
from .errors import PanFusionError
from .latents import Codec
from .layout import ENCODINGS
from .model.denoiser import Denoiser
from .model.rig import Rig, view_images
from .prompts import Text, encode_prompts
from .sampling import Packing, Start, Steering


def size(pipe: Any, height: int | None, width: int | None, latents: Tensor | None, wrap: bool) -> tuple[int, int]:
    native = pipe.native_height if latents is None else latents.shape[-2] * pipe.vae_scale_factor
    height = height or (width // 2 if width else native)
    width, unit = width or 2 * height, pipe.size_unit
    # The deepest feature map needs two rows, so that the wrap has columns to take.
    if height % unit or width % unit or (wrap and (height < 2 * unit or width != 2 * height)):
        raise PanFusionError(
            f"the size must be 2:1, with a height that is a multiple of {unit} from {2 * unit} up, "
            f"not {width} x {height}"
        )
    return height, width


def noise(pipe: Any, batch: int, height: int, width: int, generator: Any, latents: Tensor | None) -> Tensor:
    shape = (batch, pipe.unet.config.in_channels, height // pipe.vae_scale_factor, width // pipe.vae_scale_factor)
    if isinstance(generator, list) and len(generator) != batch:
        raise PanFusionError(f"got {len(generator)} generators for {batch} panoramas")
    if latents is None:
        return randn_tensor(shape, generator, pipe.placement.device, torch.float32)
    if latents.shape != shape:
        raise PanFusionError(f"latents must have the shape {shape}, not {tuple(latents.shape)}")
    return latents.to(pipe.placement.device, torch.float32)


def text(pipe: Any, prompt: Any, negative: Any, embeds: list[Text | None], guided: bool, template: str) -> Text:
    def listed(text: Any) -> Any:
        return [text] if isinstance(text, str) else text

    is_xl = pipe.unet.config.addition_embed_type is not None
    negative = pipe.config.default_negative_prompt if negative is None else negative
    if negative is None and not (is_xl and pipe.config.force_zeros_for_empty_prompt):
        negative = ""
    prompts = [template.replace("{prompt}", one) for one in listed(prompt) or ()]
    halves = [embeds[0] or listed(negative), embeds[1] or prompts][not guided :]
    needed = any(isinstance(half, list) for half in halves)
    encoders = [(tokenizer, pipe.placement.bring(model)) for tokenizer, model in pipe.encoders if needed]
    text = encode_prompts(encoders, halves, pipe.placement.device)
    if is_xl and text.pooled is None:
        raise PanFusionError("SDXL needs pooled_prompt_embeds and negative_pooled_prompt_embeds with the others")
    return text.map(lambda x: x.to(pipe.placement.device, pipe.unet.dtype))


def start(pipe: Any, image: Any, mask: Any, strength: float, packing: Packing, rigs: list[Rig], wrap: bool) -> Start:
    if not 0 < strength <= 1:
        raise PanFusionError(f"strength must be above 0 and at most 1, not {strength}")
    (batch, channels, *sides), *views = packing.shapes
    height, width = (side * pipe.vae_scale_factor for side in sides)
    pictures = pipe.image_processor.preprocess(image, height, width).to(pipe.placement.device)
    if len(pictures) not in (1, batch):
        raise PanFusionError(f"got {len(pictures)} images for {batch} panoramas")
    parts = [Codec(pipe.vae, pipe.placement, wrap=wrap).encode(pictures)]
    if views:
        cameras = sphere.cameras()[None].repeat(len(pictures), 0)
        seen = view_images(pictures, cameras, views[0][-1] * pipe.vae_scale_factor)
        parts.append(Codec(pipe.vae, pipe.placement, wrap=False).encode(seen))
    if mask is not None:
        mask = F.max_pool2d(pipe.mask_processor.preprocess(mask, height, width), pipe.vae_scale_factor)
        masks = [mask.to(parts[0]).expand(-1, channels, -1, -1)]
        mask = packing.pack(masks + [rigs[0].sample(masks[0], shape[-1]) for shape in views])
    return Start(packing.pack(parts).expand(batch, -1, -1, -1), strength, mask)


def steering(pipe: Any, denoiser: Denoiser, layout: Any, strength: float, height: int) -> Steering:
    encoding = ENCODINGS[pipe.config.layout_encoding]
    distances = layout.float().cpu().numpy() if isinstance(layout, Tensor) else layout
    hint = torch.from_numpy(encoding.encode(distances, height)).to(pipe.placement.device, pipe.unet.dtype)
    turns = [denoiser.embed_layout(hint.roll(turn * height // 2, -1).expand(1, 3, -1, -1)) for turn in range(4)]
    return Steering(turns, strength * encoding.strength, encoding.until)
