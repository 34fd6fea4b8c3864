"""One branch: a view of the frozen UNet with its own LoRA, walked a stretch at a time."""

from collections.abc import Generator, Sequence
from typing import Any

import torch
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.attention_processor import AttnProcessor2_0
from peft import LoraConfig, LoraModel
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Residuals = tuple[Sequence[Tensor], Tensor]  # a ControlNet's: for the skips, and for the middle block
Added = dict[str, Tensor] | None  # what SDXL takes beside the prompt


def apply_lora(unet: Any, pairs: dict[str, Any], rank: int, *, merge: bool) -> Any:
    """Put a LoRA on a twin: merged for sampling, or as layers that gradients reach for training."""
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=list(pairs), init_lora_weights=False)
    tuner = LoraModel(unet, config, "branch", low_cpu_mem_usage=True)
    for path, pair in pairs.items():
        layer = unet.get_submodule(path)
        layer.lora_A["branch"], layer.lora_B["branch"] = pair.down, pair.up
        if merge:  # merging writes to the weight, which is shared
            layer.base_layer.weight = nn.Parameter(layer.base_layer.weight.clone(), requires_grad=False)
    return tuner.merge_and_unload() if merge else unet


class SharedPrompt(AttnProcessor2_0):
    """Cross-attention for views that share a prompt: as one long sequence, they share its keys and values too."""

    def __call__(self, attn: Any, hidden_states: Tensor, encoder_hidden_states: Tensor, **kwargs: Any) -> Tensor:
        joined = hidden_states.reshape(len(encoder_hidden_states), -1, hidden_states.shape[-1])
        return super().__call__(attn, joined, encoder_hidden_states).view_as(hidden_states)


class SharedHalves(AttnProcessor2_0):
    """Self-attention before the prompt has been read, where the two halves of a guided batch are still equal."""

    def __call__(self, attn: Any, hidden_states: Tensor, **kwargs: Any) -> Tensor:
        return super().__call__(attn, hidden_states.chunk(2)[0]).repeat(2, 1, 1)


class Sliced(nn.Module):
    """Runs a feed-forward layer on a slice of the tokens at a time, so that its wide middle fits a CPU's cache."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.layer(tokens) for tokens in x.flatten(0, 1).split(2048)]).view_as(x)


def streamline(model: Any, *, guided: bool, on_cpu: bool) -> None:
    """Make a twin give the same results with less work."""
    guided = guided and model.config.addition_embed_type is None  # SDXL's halves differ from the first layer on
    for path, module in list(model.named_modules()):
        if path.endswith(".attn2"):
            module.set_processor(SharedPrompt())
        elif guided and path == "down_blocks.0.attentions.0.transformer_blocks.0.attn1":
            module.set_processor(SharedHalves())
        elif isinstance(module, BasicTransformerBlock) and on_cpu:
            module.ff = Sliced(module.ff)


def pad_columns(x: Tensor, columns: int) -> Tensor:
    """Continue a panorama on both sides with columns from the other side."""
    return torch.cat([x[..., -columns:], x, x[..., :columns]], -1)


def walk(
    unet: Any,
    x: Tensor,
    timestep: Tensor,
    text: Tensor,
    *,
    wrap: bool,
    residuals: Residuals | None = None,
    added: Added = None,
) -> Generator[Tensor, Tensor, Tensor]:
    """Run the UNet. Where the branches meet, yield the features and carry on with what is sent back."""

    def run(module: Any, x: Tensor, pad: int, crop: int, *args: Tensor) -> Tensor:
        return module(pad_columns(x, pad), *args)[..., crop:-crop] if wrap else module(x, *args)

    def layer(block: Any, index: int, x: Tensor) -> Tensor:
        if torch.is_grad_enabled() and unet.is_gradient_checkpointing:
            return checkpoint(plain_layer, block, index, x, use_reentrant=False)
        return plain_layer(block, index, x)

    def plain_layer(block: Any, index: int, x: Tensor) -> Tensor:
        x = run(block.resnets[index], x, 2, 2, time)
        attentions = getattr(block, "attentions", ())
        return attentions[index](x, text, return_dict=False)[0] if index < len(attentions) else x

    time = unet.time_embedding(unet.time_proj(timestep).to(x.dtype))
    if added is not None:
        time = time + unet.get_aug_embed(time, text, added)
    if len(time) > 1:  # a timestep for each sample, which its views share
        time = time.repeat_interleave(len(x) // len(time), 0)

    x = run(unet.conv_in, x.contiguous(memory_format=torch.channels_last), 1, 1)
    skips = [x]
    for block in unet.down_blocks:
        for index in range(len(block.resnets)):
            x = layer(block, index, x)
            skips.append(x)
        for downsampler in block.downsamplers or ():
            skips.append(run(downsampler, x, 2, 1))
            x = yield skips[-1]

    for index in range(len(unet.mid_block.resnets)):
        x = layer(unet.mid_block, index, x)
    if residuals is not None:
        skips = [skip + residual for skip, residual in zip(skips, residuals[0], strict=True)]
        x = x + residuals[1]
    x = yield x

    for block in unet.up_blocks:
        for index in range(len(block.resnets)):
            x = layer(block, index, torch.cat([x, skips.pop()], 1))
        for upsampler in block.upsamplers or ():
            x = run(upsampler, (yield x), 1, 2)
    return run(unet.conv_out, unet.conv_act(unet.conv_norm_out(x)), 1, 1)


def finish(steps: Generator[Tensor, Tensor, Tensor], features: Tensor | None = None) -> Tensor:
    """Run a walk to its end with nothing added. One that has begun takes the `features` to go on with."""
    try:
        features = next(steps) if features is None else features
        while True:
            features = steps.send(features)
    except StopIteration as end:
        return end.value
