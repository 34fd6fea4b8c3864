"""One branch: the frozen UNet with a LoRA of its own, run in stretches so that the other branch can
meet it.
"""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, TypeAlias

import torch
from diffusers import UNet2DConditionModel
from diffusers.models.unets import unet_2d_blocks as blocks
from diffusers.utils.torch_utils import apply_freeu
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .architectures import AddedConditions
from .streamline import widen

# One of these, or its counterpart without attention.
UNetBlock: TypeAlias = (
    blocks.CrossAttnDownBlock2D | blocks.UNetMidBlock2DCrossAttn | blocks.CrossAttnUpBlock2D
)
# Yields where the branches meet, and goes on with what it is sent.
Stretches = Generator[Tensor, Tensor, Tensor]


class Residuals(NamedTuple):
    """What a ControlNet adds to the UNet's features."""

    skips: Sequence[Tensor]
    middle: Tensor


class LayerInputs(NamedTuple):
    """What every layer of one pass takes beside the features."""

    time: Tensor  # the timestep's embedding
    text: Tensor
    batch: int  # with both halves of guidance
    wrap: bool


def pad_columns(x: Tensor, columns: int) -> Tensor:
    """Continue a panorama on both sides with columns from the other side."""
    return torch.cat([x[..., -columns:], x, x[..., :columns]], -1)


def _convolve(
    module: nn.Module, x: Tensor, *args: Tensor, wrap: bool, pad: int, crop: int
) -> Tensor:
    """With `wrap`, this is the paper's circular padding."""
    if not wrap:
        return module(x, *args)
    return module(pad_columns(x, pad), *args)[..., crop:-crop]


def run_layer(
    resnet: nn.Module, attention: nn.Module | None, x: Tensor, inputs: LayerInputs
) -> Tensor:
    """The unit that a UNet repeats.

    The halves of a guided batch part where the prompt is first read.
    """
    x = _convolve(resnet, x, inputs.time, wrap=inputs.wrap, pad=2, crop=2)
    if attention is None:
        return x
    return attention(widen(x, inputs.batch), inputs.text, return_dict=False)[0]


def _join_skip(block: UNetBlock, x: Tensor, skip: Tensor) -> Tensor:
    """The input of an up block's layer, with FreeU if `enable_freeu` has set its factors on the
    block.
    """
    factors = {name: getattr(block, name, None) for name in ("s1", "s2", "b1", "b2")}
    if all(factors.values()):
        x, skip = apply_freeu(block.resolution_idx, x.clone(), skip, **factors)
    return torch.cat([x, skip], 1)


class Walk:
    """A pass through a UNet that waits wherever the branches meet."""

    def __init__(self, stretches: Stretches) -> None:
        self._stretches = stretches
        self.is_done = False
        self.features: Tensor  # where it waits or, once it is done, its output
        self._advance(lambda: next(stretches))

    def _advance(self, run_stretch: Callable[[], Tensor]) -> None:
        try:
            self.features = run_stretch()
        except StopIteration as end:
            self.features = end.value
            self.is_done = True

    def resume(self, features: Tensor) -> None:
        self._advance(lambda: self._stretches.send(features))

    def finish(self) -> Tensor:
        """Run to the end with nothing added."""
        while not self.is_done:
            self.resume(self.features)
        return self.features


class Branch:
    """With `wrap`, its pictures are panoramas."""

    def __init__(self, unet: UNet2DConditionModel, wrap: bool) -> None:
        self.unet = unet
        self.wrap = wrap
        self.run_layer: Callable[[nn.Module, nn.Module | None, Tensor, LayerInputs], Tensor] = (
            run_layer
        )

    def _layer(self, block: UNetBlock, index: int, x: Tensor, inputs: LayerInputs) -> Tensor:
        attentions = getattr(block, "attentions", ())
        attention = attentions[index] if index < len(attentions) else None
        if torch.is_grad_enabled() and self.unet.is_gradient_checkpointing:
            return checkpoint(
                self.run_layer, block.resnets[index], attention, x, inputs, use_reentrant=False
            )
        return self.run_layer(block.resnets[index], attention, x, inputs)

    def deep_layers(self, x: Tensor, inputs: LayerInputs, residuals: Residuals | None) -> Stretches:
        """All between the first convolution and the last layer."""
        skips = []
        for block in self.unet.down_blocks:
            for index in range(len(block.resnets)):
                x = self._layer(block, index, x, inputs)
                skips.append(x)
            for downsampler in block.downsamplers or ():
                x = _convolve(downsampler, x, wrap=self.wrap, pad=2, crop=1)
                skips.append(x)
                x = yield x

        for index in range(len(self.unet.mid_block.resnets)):
            x = self._layer(self.unet.mid_block, index, x, inputs)
        x = widen(x, inputs.batch)
        skips = [widen(skip, inputs.batch) for skip in skips]
        if residuals is not None:
            skips = [
                skip + residual for skip, residual in zip(skips, residuals.skips[1:], strict=True)
            ]
            x = x + residuals.middle
        x = yield x

        for block in self.unet.up_blocks:
            for index in range(min(len(block.resnets), len(skips))):
                x = self._layer(block, index, _join_skip(block, x, skips.pop()), inputs)
            for upsampler in block.upsamplers or ():
                x = yield x
                x = _convolve(upsampler, x, wrap=self.wrap, pad=1, crop=2)
        return x

    def _all_layers(self, x: Tensor, inputs: LayerInputs, residuals: Residuals | None) -> Stretches:
        unet = self.unet
        x = x.contiguous(memory_format=torch.channels_last)
        skip = _convolve(unet.conv_in, x, wrap=self.wrap, pad=1, crop=1)
        x = yield from self.deep_layers(skip, inputs, residuals)
        skip = widen(skip, inputs.batch)
        if residuals is not None:
            skip = skip + residuals.skips[0]
        last = unet.up_blocks[-1]
        x = self._layer(last, len(last.resnets) - 1, _join_skip(last, x, skip), inputs)
        return _convolve(
            unet.conv_out, unet.conv_act(unet.conv_norm_out(x)), wrap=self.wrap, pad=1, crop=1
        )

    def walk(
        self,
        x: Tensor,
        timestep: Tensor,
        text: Tensor,
        *,
        halves: int = 1,
        residuals: Residuals | None = None,
        added: AddedConditions = None,
    ) -> Walk:
        """Start the UNet. With two `halves`, `x` serves both halves of `text`."""
        time = self.unet.time_embedding(self.unet.time_proj(timestep).to(x.dtype))
        if added is not None:
            time = time + self.unet.get_aug_embed(time, text, added)
        if len(time) > 1:  # a timestep for each sample, which its views share
            time = time.repeat_interleave(len(x) // len(time), 0)
        inputs = LayerInputs(time, text, batch=halves * len(x), wrap=self.wrap)
        return Walk(self._all_layers(x, inputs, residuals))
