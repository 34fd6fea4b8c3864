"""Prompts as embeddings."""

from typing import Any

import torch
from torch import Tensor

from .errors import PanFusionError


def embed(tokenizer: Any, text_encoder: Any, prompts: list[str]) -> Tensor:
    """Encode prompts, padded to the encoder's length. One that is too long is refused, never cut."""
    if tokenizer is None or text_encoder is None:
        raise PanFusionError("this pipeline has no text encoder: give prompt_embeds and negative_prompt_embeds")
    limit = tokenizer.model_max_length
    rows = tokenizer(prompts, padding="max_length", max_length=limit, verbose=False).input_ids
    if (longest := max(map(len, rows))) > limit:
        raise PanFusionError(f"the prompt is {longest} tokens long, and this model reads {limit}; shorten it")
    return text_encoder(torch.tensor(rows, device=text_encoder.device))[0]


def encode_prompts(
    tokenizer: Any, text_encoder: Any, texts: list[Any], device: torch.device, dtype: torch.dtype
) -> Tensor:
    """Join the negative prompts, if any, and then the prompts. Each is a string, a list of them or embeddings."""
    if texts[-1] is None or (isinstance(texts[-1], list) and not texts[-1]):
        raise PanFusionError("give a prompt or prompt_embeds")
    halves = [
        text if isinstance(text, Tensor) else embed(tokenizer, text_encoder, [text] if isinstance(text, str) else text)
        for text in texts
    ]
    negative, positive = halves[0].shape, halves[-1].shape
    if negative[0] not in (1, positive[0]) or negative[1:] != positive[1:]:
        raise PanFusionError(f"the negative prompts {tuple(negative)} do not match the prompts {tuple(positive)}")
    return torch.cat([half.to(device, dtype).expand(positive) for half in halves])
