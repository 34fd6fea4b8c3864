"""Changes to a twin of a UNet that leave its results as they are, and take less work."""

from typing import Any

import torch
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.attention_processor import AttnProcessor2_0
from torch import Tensor, nn


class SharedPrompt(AttnProcessor2_0):
    """Cross-attention for views that share a prompt: as one long sequence, they share its keys and values too."""

    def __call__(self, attn: Any, hidden_states: Tensor, encoder_hidden_states: Tensor, **kwargs: Any) -> Tensor:
        joined = hidden_states.reshape(len(encoder_hidden_states), -1, hidden_states.shape[-1])
        return super().__call__(attn, joined, encoder_hidden_states).view_as(hidden_states)


class SharedHalves(AttnProcessor2_0):
    """Self-attention before the prompt has been read, where the `halves` of a guided batch are still equal."""

    halves = 1

    def __call__(self, attn: Any, hidden_states: Tensor, **kwargs: Any) -> Tensor:
        return widen(super().__call__(attn, hidden_states.chunk(self.halves)[0]), len(hidden_states))


class Known(nn.Module):
    """A prompt's keys or values. Its last rows are those of the positive half, which is all that some steps need."""

    def __init__(self, rows: Tensor) -> None:
        super().__init__()
        self.rows = rows

    def forward(self, text: Tensor) -> Tensor:
        return self.rows[-len(text) :]


class Sliced(nn.Module):
    """Runs a feed-forward layer on a slice of the tokens at a time, so that its wide middle fits a CPU's cache."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_compiling():  # the compiler fuses what lies between the two products
            return self.layer(x)
        return torch.cat([self.layer(tokens) for tokens in x.flatten(0, 1).split(2048)]).view_as(x)


def widen(x: Tensor, batch: int) -> Tensor:
    """One half of a guided batch as both, if it is not that already."""
    return x if len(x) == batch else torch.cat([x, x])


def streamline(model: Any, first: SharedHalves, text: Tensor | None, *, on_cpu: bool) -> None:
    """`first` becomes the first self-attention. With `text`, every call must be for that, or for its positive half."""
    stages = (*model.down_blocks, model.mid_block, *getattr(model, "up_blocks", ()))
    blocks = [block for stage in stages for block in stage.modules() if isinstance(block, BasicTransformerBlock)]
    if blocks and not blocks[0].only_cross_attention:
        blocks[0].attn1.set_processor(first)
    for block in blocks:
        block.attn2.set_processor(SharedPrompt())
        if text is not None:
            block.attn2.to_k, block.attn2.to_v = Known(block.attn2.to_k(text)), Known(block.attn2.to_v(text))
        if on_cpu:
            block.ff = Sliced(block.ff)
