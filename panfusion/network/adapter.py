"""Everything that PanFusion adds to a frozen UNet."""

import re
from typing import Literal, cast, get_args

import torch
from diffusers import ConfigMixin, ModelMixin, UNet2DConditionModel
from diffusers.configuration_utils import register_to_config
from diffusers.models.attention_processor import Attention
from torch import nn

from .projection import ProjectionAttention

BranchName = Literal["pano", "views"]
_LORA_TARGET = re.compile(r"\.attn[12]\.to_(q|k|v|out\.0)$")


class LoraPair(nn.Module):
    def __init__(self, inputs: int, outputs: int, rank: int) -> None:
        super().__init__()
        self.down = nn.Linear(inputs, rank, bias=False)
        self.up = nn.Linear(rank, outputs, bias=False)
        nn.init.zeros_(self.up.weight)


class PanFusionAdapter(ModelMixin, ConfigMixin):
    """A LoRA for each branch, and the projection attention between them.

    A new adapter changes nothing.

    Args:
        lora_layers: The input and output width of each adapted layer, by its path in the UNet.
        projection_channels: The width at each place where the branches meet, in the order they are
            reached.
        rank: The rank of the LoRAs.
        view_size: The side of a view's latent.
    """

    __module__ = "panfusion.model.adapter"  # the name that saved model folders hold

    @register_to_config
    def __init__(
        self,
        lora_layers: dict[str, list[int]],
        projection_channels: list[int],
        rank: int = 4,
        view_size: int = 32,
    ) -> None:
        super().__init__()
        self.lora = nn.ModuleDict(
            {
                self.lora_key(branch, path): LoraPair(inputs, outputs, rank)
                for branch in get_args(BranchName)
                for path, (inputs, outputs) in lora_layers.items()
            }
        )
        self.projections = nn.ModuleList(
            ProjectionAttention(channels) for channels in projection_channels
        )

    @staticmethod
    def lora_key(branch: str, path: str) -> str:
        return f"{branch}_{path.replace('.', '_')}"

    def _pairs(self, branch: BranchName) -> dict[str, LoraPair]:
        """One branch's LoRA, by the path of the layer that each pair adapts."""
        return {
            path: cast(LoraPair, self.lora[self.lora_key(branch, path)])
            for path in self.config.lora_layers
        }

    def merge_lora(self, branch: BranchName, unet: UNet2DConditionModel) -> None:
        """Give a shallow copy of the UNet weights of its own for the layers that a branch adapts."""
        for path, pair in self._pairs(branch).items():
            layer = unet.get_submodule(path)
            layer = getattr(layer, "base_layer", layer)  # under a user's own LoRA
            layer.weight = nn.Parameter(
                torch.addmm(layer.weight, pair.up.weight, pair.down.weight), requires_grad=False
            )
        for module in list(unet.modules()):
            # Those were made of the old weights.
            if isinstance(module, Attention) and module.fused_projections:
                module.fuse_projections()

    def attach_lora(self, branch: BranchName, unet: UNet2DConditionModel) -> None:
        """Put a branch's LoRA on a shallow copy of the UNet, as layers that gradients reach."""
        from peft import LoraConfig, LoraModel

        pairs = self._pairs(branch)
        rank = self.config.rank
        config = LoraConfig(
            r=rank, lora_alpha=rank, target_modules=list(pairs), init_lora_weights=False
        )
        LoraModel(unet, config, "branch", low_cpu_mem_usage=True)
        for path, pair in pairs.items():
            layer = unet.get_submodule(path)
            layer.lora_A["branch"] = pair.down
            layer.lora_B["branch"] = pair.up

    @classmethod
    def from_unet(
        cls, unet: UNet2DConditionModel, rank: int = 4, view_size: int | None = None
    ) -> "PanFusionAdapter":
        """A new adapter that fits `unet`.

        Views are half as high as the UNet's own pictures unless told otherwise.
        """
        layers = {
            path: [layer.in_features, layer.out_features]
            for path, layer in unet.named_modules()
            if _LORA_TARGET.search(path)
        }
        widths = list(unet.config.block_out_channels)
        return cls(layers, widths + widths[:0:-1], rank, view_size or unet.config.sample_size // 2)
