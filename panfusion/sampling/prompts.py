"""Prompts as embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from transformers import CLIPTextModel, PreTrainedTokenizerBase

from ..errors import PanFusionError
from ..network.architectures import Embeddings, StableDiffusion
from ..prompts.tokens import windows
from ..runtime.placement import Placement

Prompts = list[str] | Embeddings


def as_prompts(
    text: str | list[str] | None, tokens: Tensor | None = None, pooled: Tensor | None = None
) -> Prompts | None:
    """From a call's arguments."""
    if text is not None and tokens is not None:
        raise PanFusionError("give a prompt as text or as embeddings, not both")
    if tokens is not None:
        return Embeddings(tokens, pooled)
    return [text] if isinstance(text, str) else text


def guided_batch(negative: Embeddings, positive: Embeddings) -> Embeddings:
    """The two halves of guidance, with the negative one first."""
    tokens = torch.cat([negative.tokens, positive.tokens])
    if negative.pooled is None or positive.pooled is None:
        return Embeddings(tokens)
    return Embeddings(tokens, torch.cat([negative.pooled, positive.pooled]))


@dataclass(frozen=True)
class PromptEncoder:
    """A model's text encoders, for one call.

    There may be none, if all prompts come as embeddings.
    """

    architecture: StableDiffusion
    tokenizers: Sequence[PreTrainedTokenizerBase]
    encoders: Sequence[CLIPTextModel]
    placement: Placement
    dtype: torch.dtype  # the UNet's
    template: str  # the model's trigger words, around "{prompt}"
    usual_negative: str | None  # None stands for zeros

    @cached_property
    def _ready_encoders(self) -> list[CLIPTextModel]:
        return [self.placement.ready(encoder) for encoder in self.encoders]

    def _count_windows(self, prompts: Prompts | None) -> int:
        counts = [1]
        for tokenizer in self.tokenizers:
            if isinstance(prompts, Embeddings):
                counts.append(prompts.tokens.shape[1] // tokenizer.model_max_length)
            else:
                counts += [len(windows(tokenizer, prompt)) for prompt in prompts or ()]
        return max(counts)

    def _token_ids(
        self, tokenizer: PreTrainedTokenizerBase, prompts: list[str], window_count: int
    ) -> Tensor:
        rows = []
        for prompt in prompts:
            own = windows(tokenizer, prompt)
            rows += own + windows(tokenizer, "") * (window_count - len(own))
        return torch.tensor(rows, device=self.placement.device)

    def embed(
        self, prompts: Prompts, window_count: int | None = None, clip_skip: int | None = None
    ) -> Embeddings:
        """A long prompt is read a window at a time, so none is cut.

        All prompts get the same number of windows.
        """
        if isinstance(prompts, Embeddings):
            if self.architecture.has_pooled_embeddings and prompts.pooled is None:
                raise PanFusionError(
                    "SDXL needs pooled_prompt_embeds and negative_pooled_prompt_embeds with the "
                    "others"
                )
            return prompts
        if not self.encoders:
            raise PanFusionError(
                "this pipeline has no text encoder: give prompt_embeds and negative_prompt_embeds"
            )
        window_count = window_count or self._count_windows(prompts)
        ids = [self._token_ids(tokenizer, prompts, window_count) for tokenizer in self.tokenizers]
        by_window = self.architecture.encode(self._ready_encoders, ids, clip_skip)
        tokens = by_window.tokens.unflatten(0, (len(prompts), window_count)).flatten(1, 2)
        return Embeddings(
            tokens, None if by_window.pooled is None else by_window.pooled[::window_count]
        )

    def _embed_pair(
        self, prompts: Prompts, negatives: Prompts | None, clip_skip: int | None
    ) -> tuple[Embeddings, Embeddings]:
        """Both in the same shape.

        One negative prompt serves any number of prompts, and None stands for zeros.

        As in diffusers, `clip_skip` does not apply to the negative prompt.
        """
        window_count = max(self._count_windows(prompts), self._count_windows(negatives))
        positive = self.embed(prompts, window_count, clip_skip)
        if negatives is None:
            return positive, positive.map(torch.zeros_like)
        negative = self.embed(negatives, window_count)
        shape = tuple(positive.tokens.shape)
        negative_shape = tuple(negative.tokens.shape)
        if negative_shape[0] not in (1, shape[0]) or negative_shape[1:] != shape[1:]:
            raise PanFusionError(
                f"the negative prompts {negative_shape} do not match the prompts {shape}"
            )
        return positive, negative.map(lambda x: x.expand(shape[0], *x.shape[1:]))

    def for_call(
        self,
        prompts: Prompts | None,
        negatives: Prompts | None,
        *,
        guided: bool,
        copies: int,
        clip_skip: int | None,
    ) -> tuple[Embeddings, Embeddings | None]:
        """The prompts with the trigger words and, with guidance, the negative ones."""
        if not prompts:
            raise PanFusionError("give a prompt or prompt_embeds")
        if isinstance(prompts, list):
            prompts = [self.template.replace("{prompt}", prompt) for prompt in prompts]

        def for_unet(x: Tensor) -> Tensor:
            return x.to(self.placement.device, self.dtype).repeat_interleave(copies, 0)

        if not guided:
            return self.embed(prompts, clip_skip=clip_skip).map(for_unet), None
        if negatives is None and self.usual_negative is not None:
            negatives = [self.usual_negative]
        positive, negative = self._embed_pair(prompts, negatives, clip_skip)
        return positive.map(for_unet), negative.map(for_unet)
