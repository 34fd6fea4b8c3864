"""Everything that PanFusion adds to a frozen UNet. Saved model folders name this module, so it cannot move."""

import re
from typing import Any

from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from torch import nn

from .projection import ProjectionAttention

BRANCHES = ("pano", "views")
_LORA_TARGET = re.compile(r"\.attn[12]\.to_(q|k|v|out\.0)$")


class LoraPair(nn.Module):
    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.up.weight)


class PanFusionAdapter(ModelMixin, ConfigMixin):
    """A LoRA for each branch, and the projection attention between them. A new adapter changes nothing.

    Args:
        lora_layers: The input and output width of each adapted layer, by its path in the UNet.
        projection_channels: The width at each place where the branches meet, in the order they are reached.
        rank: The rank of the LoRAs.
        view_size: The side of a view's latent.
    """

    @register_to_config
    def __init__(
        self, lora_layers: dict[str, list[int]], projection_channels: list[int], rank: int = 4, view_size: int = 32
    ) -> None:
        super().__init__()
        self.lora = nn.ModuleDict(
            {
                self.lora_key(branch, path): LoraPair(inputs, outputs, rank)
                for branch in BRANCHES
                for path, (inputs, outputs) in lora_layers.items()
            }
        )
        self.projections = nn.ModuleList(ProjectionAttention(channels) for channels in projection_channels)

    @staticmethod
    def lora_key(branch: str, path: str) -> str:
        return f"{branch}_{path.replace('.', '_')}"

    def pairs(self, branch: str) -> dict[str, Any]:
        """One branch's LoRA, by the path of the layer that each pair adapts."""
        return {path: self.lora[self.lora_key(branch, path)] for path in self.config.lora_layers}

    @classmethod
    def from_unet(cls, unet: Any, rank: int = 4, view_size: int | None = None) -> "PanFusionAdapter":
        """A new adapter that fits `unet`. Views are half as high as the UNet's own pictures unless told otherwise."""
        layers = {
            path: [layer.in_features, layer.out_features]
            for path, layer in unet.named_modules()
            if _LORA_TARGET.search(path)
        }
        widths = list(unet.config.block_out_channels)
        return cls(layers, widths + widths[:0:-1], rank, view_size or unet.config.sample_size // 2)
