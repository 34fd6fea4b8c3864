"""One branch: a view of the frozen UNet with its own LoRA, walked a stretch at a time."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from .streamline import widen

Residuals = tuple[Sequence[Tensor], Tensor]  # a ControlNet's: for the skips, and for the middle block
Added = dict[str, Tensor] | None  # what SDXL takes beside the prompt
Walk = Generator[Tensor, Tensor, Tensor]


def merge_lora(unet: Any, pairs: dict[str, Any]) -> None:
    """Give a twin weights of its own for the layers that a LoRA adapts."""
    for path, pair in pairs.items():
        layer = unet.get_submodule(path)
        layer = getattr(layer, "base_layer", layer)  # under a user's own LoRA
        layer.weight = nn.Parameter(torch.addmm(layer.weight, pair.up.weight, pair.down.weight), requires_grad=False)


def attach_lora(unet: Any, pairs: dict[str, Any], rank: int) -> None:
    """Put a LoRA on a twin as layers that gradients reach."""
    from peft import LoraConfig, LoraModel

    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=list(pairs), init_lora_weights=False)
    LoraModel(unet, config, "branch", low_cpu_mem_usage=True)
    for path, pair in pairs.items():
        layer = unet.get_submodule(path)
        layer.lora_A["branch"], layer.lora_B["branch"] = pair.down, pair.up


def pad_columns(x: Tensor, columns: int) -> Tensor:
    """Continue a panorama on both sides with columns from the other side."""
    return torch.cat([x[..., -columns:], x, x[..., :columns]], -1)


def _run(module: Any, x: Tensor, wrap: bool, pad: int, crop: int, *args: Tensor) -> Tensor:
    return module(pad_columns(x, pad), *args)[..., crop:-crop] if wrap else module(x, *args)


def layer(resnet: Any, attention: Any, x: Tensor, time: Tensor, text: Tensor, wrap: bool, batch: int) -> Tensor:
    """The unit that a UNet repeats. The halves of a guided batch part where the prompt is first read."""
    x = _run(resnet, x, wrap, 2, 2, time)
    return x if attention is None else attention(widen(x, batch), text, return_dict=False)[0]


@dataclass
class Deep:
    """All that a branch's last layer takes from the others, kept from one step for the next."""

    features: Tensor | None = None
    residual: Tensor | float = 0


@dataclass(frozen=True)
class Branch:
    unet: Any
    wrap: bool
    layer: Callable[..., Tensor] = layer

    def _layer(self, block: Any, index: int, x: Tensor, time: Tensor, text: Tensor, batch: int) -> Tensor:
        attentions = getattr(block, "attentions", ())
        given = block.resnets[index], attentions[index] if index < len(attentions) else None, x, time, text
        if torch.is_grad_enabled() and self.unet.is_gradient_checkpointing:
            return checkpoint(self.layer, *given, self.wrap, batch, use_reentrant=False)
        return self.layer(*given, self.wrap, batch)

    def _inner(self, x: Tensor, time: Tensor, text: Tensor, batch: int, residuals: Residuals | None) -> Walk:
        """All between the first convolution and the last layer."""
        unet, skips = self.unet, []
        for block in unet.down_blocks:
            for index in range(len(block.resnets)):
                skips.append(x := self._layer(block, index, x, time, text, batch))
            for downsampler in block.downsamplers or ():
                skips.append(_run(downsampler, x, self.wrap, 2, 1))
                x = yield skips[-1]

        for index in range(len(unet.mid_block.resnets)):
            x = self._layer(unet.mid_block, index, x, time, text, batch)
        x, skips = widen(x, batch), [widen(skip, batch) for skip in skips]
        if residuals is not None:
            skips = [skip + residual for skip, residual in zip(skips, residuals[0][1:], strict=True)]
            x = x + residuals[1]
        x = yield x

        for block in unet.up_blocks:
            for index in range(min(len(block.resnets), len(skips))):
                x = self._layer(block, index, torch.cat([x, skips.pop()], 1), time, text, batch)
            for upsampler in block.upsamplers or ():
                x = _run(upsampler, (yield x), self.wrap, 1, 2)
        return x

    def walk(
        self,
        x: Tensor,
        timestep: Tensor,
        text: Tensor,
        *,
        halves: int = 1,
        residuals: Residuals | None = None,
        added: Added = None,
        deep: Deep | None = None,
    ) -> Walk:
        """Run the UNet. Where the branches meet, yield the features and carry on with what is sent back.

        With two `halves`, `x` serves both halves of `text`. An empty `deep` is filled, and a filled one is used.
        """
        unet, batch, deep = self.unet, halves * len(x), deep or Deep()
        time = unet.time_embedding(unet.time_proj(timestep).to(x.dtype))
        if added is not None:
            time = time + unet.get_aug_embed(time, text, added)
        if len(time) > 1:  # a timestep for each sample, which its views share
            time = time.repeat_interleave(len(x) // len(time), 0)

        x = _run(unet.conv_in, x.contiguous(memory_format=torch.channels_last), self.wrap, 1, 1)
        if deep.features is None:
            deep.features = yield from self._inner(x, time, text, batch, residuals)
            deep.residual = 0 if residuals is None else residuals[0][0]
        x, last = torch.cat([deep.features, widen(x, batch) + deep.residual], 1), unet.up_blocks[-1]
        x = self._layer(last, len(last.resnets) - 1, x, time, text, batch)
        return _run(unet.conv_out, unet.conv_act(unet.conv_norm_out(x)), self.wrap, 1, 1)


def finish(steps: Walk, features: Tensor | None = None) -> Tensor:
    """Run a walk to its end with nothing added. One that has begun takes the `features` to go on with."""
    try:
        features = next(steps) if features is None else features
        while True:
            features = steps.send(features)
    except StopIteration as end:
        return end.value
