"""Prompts as embeddings."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .errors import PanFusionError


@dataclass(frozen=True)
class Text:
    tokens: Tensor  # (prompts, tokens, width)
    pooled: Tensor | None = None  # (prompts, width), for SDXL

    def map(self, change: Any) -> "Text":
        return Text(change(self.tokens), None if self.pooled is None else change(self.pooled))


def windows(tokenizer: Any, prompt: str) -> list[list[int]]:
    """A prompt's tokens, in as many windows of the encoder's length as it takes."""
    options = {"padding": "max_length", "truncation": True, "return_overflowing_tokens": True}
    return tokenizer([prompt], **options).input_ids


def embed(encoders: list[tuple[Any, Any]], prompts: list[str], device: torch.device, least: int = 1) -> Text:
    """Encode prompts with each (tokenizer, text encoder). Windows are read one by one and joined, so none is cut.

    All prompts get the same number of windows, at least `least`. Two encoders are SDXL's, which reads the last hidden
    layer but one of both, and the pooled output of the second.
    """
    if not encoders:
        raise PanFusionError("this pipeline has no text encoder: give prompt_embeds and negative_prompt_embeds")
    ids = [[windows(tokenizer, prompt) for prompt in prompts] for tokenizer, _ in encoders]
    count, states = max(least, *(len(rows) for each in ids for rows in each)), []
    for (tokenizer, encoder), each in zip(encoders, ids, strict=True):
        padded = [row for rows in each for row in rows + windows(tokenizer, "") * (count - len(rows))]
        output = encoder(torch.tensor(padded, device=device), output_hidden_states=len(encoders) > 1)
        states.append(output.hidden_states[-2] if len(encoders) > 1 else output[0])
    tokens = torch.cat(states, -1).unflatten(0, (len(prompts), count)).flatten(1, 2)
    return Text(tokens, output[0][::count] if len(encoders) > 1 else None)


def join(negative: Text, positive: Text) -> Text:
    """The two halves of a guided batch. One negative prompt serves any number of prompts."""
    theirs, ours = negative.tokens.shape, positive.tokens.shape
    if theirs[0] not in (1, ours[0]) or theirs[1:] != ours[1:]:
        raise PanFusionError(f"the negative prompts {tuple(theirs)} do not match the prompts {tuple(ours)}")

    def both(first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([first.to(second).expand_as(second), second])

    pooled = None if negative.pooled is None or positive.pooled is None else both(negative.pooled, positive.pooled)
    return Text(both(negative.tokens, positive.tokens), pooled)


def encode_prompts(encoders: list[tuple[Any, Any]], halves: list[Any], device: torch.device) -> Text:
    """Join the negative half, if any, and the positive. Each is a list of strings, `Text`, or None for zeros."""
    if not halves[-1]:
        raise PanFusionError("give a prompt or prompt_embeds")
    least = 1
    for tokenizer, _ in encoders:
        for half in halves:
            if isinstance(half, Text):
                least = max(least, half.tokens.shape[1] // tokenizer.model_max_length)
            elif half:
                least = max(least, *(len(windows(tokenizer, prompt)) for prompt in half))
    *negative, positive = (embed(encoders, half, device, least) if isinstance(half, list) else half for half in halves)
    return join(negative[0] or positive.map(torch.zeros_like), positive) if negative else positive
