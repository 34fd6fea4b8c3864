"""Changes to a copy of a UNet that leave its results as they are, and take less work."""

import torch
from diffusers import ControlNetModel, UNet2DConditionModel
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.attention_processor import (
    Attention,
    AttentionProcessor,
    AttnProcessor2_0,
    FusedAttnProcessor2_0,
)
from torch import Tensor, nn

SLICE = 2048  # tokens


class SharedPrompt(AttnProcessor2_0):
    """Cross-attention for views that share a prompt: as one long sequence, they share its keys and
    values too.
    """

    def __call__(
        self, attn: Attention, hidden_states: Tensor, encoder_hidden_states: Tensor, **_: object
    ) -> Tensor:
        joined = hidden_states.reshape(len(encoder_hidden_states), -1, hidden_states.shape[-1])
        return super().__call__(attn, joined, encoder_hidden_states).view_as(hidden_states)


class RepeatedPrompt(nn.Module):
    """Runs a user's own cross-attention processor as diffusers would: with a prompt for every view."""

    def __init__(self, processor: AttentionProcessor) -> None:
        super().__init__()
        self.processor = processor

    def forward(
        self,
        attn: Attention,
        hidden_states: Tensor,
        encoder_hidden_states: Tensor,
        **others: object,
    ) -> Tensor:
        text = encoder_hidden_states.repeat_interleave(
            len(hidden_states) // len(encoder_hidden_states), 0
        )
        return self.processor(attn, hidden_states, encoder_hidden_states=text, **others)


class SharedHalves(AttnProcessor2_0):
    """Self-attention before the prompt has been read, where the `halves` of a guided batch are
    still equal.
    """

    halves = 1

    def __call__(self, attn: Attention, hidden_states: Tensor, **_: object) -> Tensor:
        return widen(
            super().__call__(attn, hidden_states.chunk(self.halves)[0]), len(hidden_states)
        )


class CachedProjection(nn.Module):
    """A prompt's keys or values.

    Its last rows are those of the positive half, which is all that some steps need.
    """

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        self.rows = rows

    def forward(self, text: Tensor) -> Tensor:
        return self.rows[-len(text) :]


class SlicedFeedForward(nn.Module):
    """Runs a feed-forward layer on a slice of the tokens at a time, so that its wide middle fits a
    CPU's cache.
    """

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # the compiler fuses what lies between the two products
            return self.layer(x)
        return torch.cat([self.layer(tokens) for tokens in x.flatten(0, 1).split(SLICE)]).view_as(x)


def widen(x: Tensor, batch: int) -> Tensor:
    """One half of a guided batch as both, if it is not that already."""
    return x if len(x) == batch else torch.cat([x, x])


def _has_stock_processor(attention: Attention) -> bool:
    return type(attention.processor) is AttnProcessor2_0


def _unfuse_under_lora(attention: Attention) -> None:
    """Fused projections would bypass a LoRA that is loaded on the separate ones."""
    has_lora = any(
        not isinstance(layer, nn.Linear)
        for layer in (attention.to_q, attention.to_k, attention.to_v)
    )
    if has_lora and type(attention.processor) is FusedAttnProcessor2_0:
        attention.set_processor(AttnProcessor2_0())


def _share_prompt(attention: Attention, text: Tensor | None) -> None:
    if not _has_stock_processor(attention):
        attention.set_processor(RepeatedPrompt(attention.processor))
        return
    attention.set_processor(SharedPrompt())
    if text is not None:
        attention.to_k = CachedProjection(attention.to_k(text))
        attention.to_v = CachedProjection(attention.to_v(text))


def streamline(
    model: UNet2DConditionModel | ControlNetModel,
    first: SharedHalves,
    text: Tensor | None,
    *,
    on_cpu: bool,
) -> None:
    """`first` becomes the first self-attention.

    With `text`, every call must be for that, or for its positive half.

    An attention layer to which the user has given a processor keeps it.
    """
    stages = (*model.down_blocks, model.mid_block, *getattr(model, "up_blocks", ()))
    blocks = [
        block
        for stage in stages
        for block in stage.modules()
        if isinstance(block, BasicTransformerBlock)
    ]
    for block in blocks:
        _unfuse_under_lora(block.attn1)
        _unfuse_under_lora(block.attn2)
    if blocks and not blocks[0].only_cross_attention and _has_stock_processor(blocks[0].attn1):
        blocks[0].attn1.set_processor(first)
    for block in blocks:
        _share_prompt(block.attn2, text)
        if on_cpu:
            block.ff = SlicedFeedForward(block.ff)
