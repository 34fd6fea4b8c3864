"""Where a pipeline's weights wait, and which way suits the memory that is free."""

import copy
from dataclasses import dataclass
from typing import Any, Literal

import torch
from accelerate import cpu_offload
from torch import nn

from .hardware import weight_bytes

Offload = Literal["none", "model", "layer"]
OFFLOADS: tuple[Offload, ...] = ("none", "model", "layer")  # from the fastest to the smallest


def twin(model: Any, device: torch.device | None = None) -> Any:
    """A copy of a model's structure. It shares the weights, unless they have to be brought to another device."""
    new = copy.copy(model)
    new._modules = {name: None if part is None else twin(part, device) for name, part in model._modules.items()}
    new._parameters, new._buffers = dict(model._parameters), dict(model._buffers)
    for tensors in (new._parameters, new._buffers) if device is not None else ():
        for name, tensor in tensors.items():
            if tensor is not None and (moved := tensor.to(device)) is not tensor:
                tensors[name] = nn.Parameter(moved, requires_grad=False) if tensors is new._parameters else moved
    return new


@dataclass(frozen=True)
class Placement:
    """With offloading the weights stay in the computer's memory, and the device gets copies while it needs them."""

    device: torch.device
    offload: Offload = "none"

    @property
    def chunked(self) -> bool:
        """Whether to run the halves of guidance one after the other, and the VAE in tiles."""
        return self.offload != "none"

    def stage(self, model: Any) -> Any:
        return twin(model, self.device) if self.offload == "model" else model

    def stream(self, model: Any) -> Any:
        return cpu_offload(twin(model), self.device) if self.offload == "layer" else model

    def bring(self, model: Any) -> Any:
        """The model, ready to run on the device."""
        return self.stream(self.stage(model))


def needs(pipe: Any) -> dict[Offload, int]:
    """About how many bytes of the device's memory one panorama takes at the model's own size."""
    pixels, width = 2 * pipe.native_height**2, pipe.unet.config.block_out_channels[0]
    per_half = pixels * width * pipe.unet.dtype.itemsize * (1 if pipe.adapter is None else 2)
    branches = (
        0 if pipe.adapter is None else weight_bytes(pipe.unet) // 4
    )  # their own attention weights, and the geometry
    decoding = pixels * pipe.vae.config.block_out_channels[0] * 40
    return {
        "none": weight_bytes(*pipe.components.values()) + branches + max(2 * per_half, decoding),
        "model": weight_bytes(pipe.unet, pipe.adapter, pipe.controlnet) + branches + per_half,
        "layer": max(per_half, decoding // 2),
    }


def choose_offload(pipe: Any, free: int) -> Offload:
    """The fastest way that leaves a tenth of `free` bytes for the kernels' own use."""
    return next((offload for offload, need in needs(pipe).items() if need < 0.9 * free), "layer")
