"""Where a pipeline's weights wait while they are not in use."""

from dataclasses import dataclass
from typing import Literal

import torch
from accelerate import cpu_offload

from .copies import Model, copy_to, shallow_copy

Offload = Literal["none", "model", "layer"]
OFFLOADS: tuple[Offload, ...] = ("none", "model", "layer")  # from the fastest to the smallest


@dataclass(frozen=True)
class Placement:
    """With offloading the weights stay in the computer's memory, and the device gets copies while
    it needs them.

    Layers are offloaded by accelerate's hooks, as in diffusers. Its hook for a whole model does not
    serve: it fires on the UNet's `forward`, which the branches never call, and takes the UNet off
    the device when the ControlNet runs.
    """

    device: torch.device
    offload: Offload = "none"

    @property
    def chunked(self) -> bool:
        """Whether to run the halves of guidance one after the other, and the VAE in tiles."""
        return self.offload != "none"

    def with_weights(self, model: Model) -> Model:
        """With model offloading, a copy whose weights are on the device for as long as it lasts."""
        return copy_to(model, self.device) if self.offload == "model" else model

    def with_hooks(self, model: Model) -> Model:
        """With layer offloading, a copy that brings each layer to the device while it runs."""
        return cpu_offload(shallow_copy(model), self.device) if self.offload == "layer" else model

    def ready(self, model: Model) -> Model:
        """The model, ready to run on the device."""
        return self.with_hooks(self.with_weights(model))
