"""All that differs between SD 1.5 or SD 2 and SDXL.

`architecture_of` is the one place that tells them apart.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import diffusers
import torch
from diffusers.loaders import StableDiffusionLoraLoaderMixin, StableDiffusionXLLoraLoaderMixin
from torch import Tensor
from transformers import CLIPTextModel

from ..errors import PanFusionError

AddedConditions = dict[str, Tensor] | None  # diffusers' `added_cond_kwargs`


@dataclass(frozen=True)
class Embeddings:
    tokens: Tensor  # (prompts, tokens, width)
    pooled: Tensor | None = None  # (prompts, width), for SDXL

    def map(self, change: Callable[[Tensor], Tensor]) -> "Embeddings":
        return Embeddings(change(self.tokens), None if self.pooled is None else change(self.pooled))


class StableDiffusion:
    """SD 1.5 and SD 2."""

    supports_views = True
    has_pooled_embeddings = False
    lora_loader = StableDiffusionLoraLoaderMixin
    stock_options: Mapping[str, object] = {"requires_safety_checker": False}

    def stock_pipeline(self) -> type[diffusers.DiffusionPipeline]:
        """diffusers' own, which is slow to import."""
        return diffusers.StableDiffusionPipeline

    def encode(
        self, encoders: Sequence[CLIPTextModel], ids: Sequence[Tensor], clip_skip: int | None
    ) -> Embeddings:
        """`ids` holds a batch of token ids for each text encoder."""
        output = encoders[0](ids[0], output_hidden_states=clip_skip is not None)
        if clip_skip is None:
            return Embeddings(output.last_hidden_state)
        return Embeddings(
            encoders[0].final_layer_norm(_hidden_state(output.hidden_states, clip_skip))
        )

    def empty_negative_prompt(self, force_zeros: bool) -> str | None:
        """What stands in for a missing negative prompt. None is zeros."""
        return ""

    def added_conditions(self, text: Embeddings, height: int, width: int) -> AddedConditions:
        """What the UNet takes beside the prompt, for pictures of this many pixels."""
        return None


class StableDiffusionXL(StableDiffusion):
    supports_views = False
    has_pooled_embeddings = True
    lora_loader = StableDiffusionXLLoraLoaderMixin
    stock_options = {"add_watermarker": False}

    def stock_pipeline(self) -> type[diffusers.DiffusionPipeline]:
        return diffusers.StableDiffusionXLPipeline

    def encode(
        self, encoders: Sequence[CLIPTextModel], ids: Sequence[Tensor], clip_skip: int | None
    ) -> Embeddings:
        """It reads the last hidden layer but one of each encoder, and the pooled output of the
        last.
        """
        outputs = [
            encoder(batch, output_hidden_states=True)
            for encoder, batch in zip(encoders, ids, strict=True)
        ]
        tokens = [_hidden_state(output.hidden_states[:-1], clip_skip or 0) for output in outputs]
        return Embeddings(torch.cat(tokens, -1), pooled=outputs[-1].text_embeds)

    def empty_negative_prompt(self, force_zeros: bool) -> str | None:
        return None if force_zeros else ""

    def added_conditions(self, text: Embeddings, height: int, width: int) -> AddedConditions:
        assert text.pooled is not None
        size_and_crop = [height, width, 0, 0, height, width]
        time_ids = torch.tensor([size_and_crop] * len(text.pooled), device=text.pooled.device)
        return {"text_embeds": text.pooled, "time_ids": time_ids}


def _hidden_state(states: Sequence[Tensor], clip_skip: int) -> Tensor:
    if not 0 <= clip_skip < len(states):
        raise PanFusionError(
            f"clip_skip must be from 0 to {len(states) - 1} for this model, not {clip_skip}"
        )
    return states[-1 - clip_skip]


def architecture_of(unet_config: Mapping[str, object]) -> StableDiffusion:
    added = unet_config.get("addition_embed_type")
    if (
        added not in (None, "text_time")
        or unet_config.get("class_embed_type")
        or unet_config.get("time_cond_proj_dim")
    ):
        raise PanFusionError(
            "this UNet needs more than a prompt; use a plain SD 1.5, SD 2 or SDXL model"
        )
    return StableDiffusion() if added is None else StableDiffusionXL()
