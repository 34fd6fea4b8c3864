"""The two-branch denoiser (the paper's figure 2), for sampling and for training."""

from typing import cast
from weakref import WeakKeyDictionary

import torch
from diffusers import ControlNetModel, UNet2DConditionModel
from torch import Tensor, nn

from ..runtime.copies import Model, shallow_copy
from ..runtime.placement import Placement
from .adapter import BranchName, PanFusionAdapter
from .architectures import AddedConditions
from .branch import Branch, Residuals
from .projection import ProjectionAttention
from .rig import Rig
from .streamline import SharedHalves, streamline, widen


class Denoiser:
    """Arranges a pipeline's models for one run, and leaves them as they are.

    Where a call's `text` has twice as many rows as its panoramas, they are the two halves of
    guidance.

    Args:
        pano, views: Whether each branch will be used.
        text: The prompt of every call, if it is known, so that its keys and values are computed
            once.
        training: Keep the LoRAs apart from the frozen weights, so that gradients reach them.
    """

    def __init__(
        self,
        unet: UNet2DConditionModel,
        adapter: PanFusionAdapter | None = None,
        controlnet: ControlNetModel | None = None,
        *,
        pano: bool = True,
        views: bool = True,
        text: Tensor | None = None,
        training: bool = False,
        placement: Placement | None = None,
    ) -> None:
        self._placement = placement = placement or Placement(unet.device)
        self._first_attention = SharedHalves()
        self._encodings: WeakKeyDictionary[Rig, dict[tuple[int, torch.Size], tuple[Tensor, Tensor]]]
        self._encodings = WeakKeyDictionary()
        unet = placement.with_weights(unet)
        if adapter is not None:
            adapter = placement.with_weights(adapter)

        used: dict[BranchName, bool] = {"pano": pano, "views": views}
        self.branches: dict[BranchName, Branch] = {}
        for name in filter(used.get, used):
            own_unet = shallow_copy(unet)
            if adapter is not None and training:
                adapter.attach_lora(name, own_unet)
            elif adapter is not None:
                adapter.merge_lora(name, own_unet)
            self.branches[name] = Branch(self._streamlined(own_unet, text), wrap=name == "pano")

        self.projections: list[ProjectionAttention] = []
        if adapter is not None and pano and views:
            self.projections = [
                placement.with_hooks(cast(ProjectionAttention, one)) for one in adapter.projections
            ]

        if controlnet is not None:
            # A layout's embedding does not depend on the step, so it is taken out of the ControlNet
            # and made once.
            controlnet = shallow_copy(placement.with_weights(controlnet))
            self.embed_layout = placement.with_hooks(controlnet.controlnet_cond_embedding)
            controlnet.controlnet_cond_embedding = nn.Identity()
            self.controlnet = self._streamlined(controlnet, text)

    def _streamlined(self, model: Model, text: Tensor | None) -> Model:
        streamline(model, self._first_attention, text, on_cpu=self._placement.device.type == "cpu")
        return self._placement.with_hooks(model)

    def _count_halves(self, x: Tensor, text: Tensor) -> int:
        self._first_attention.halves = 2 if len(text) == 2 * len(x) else 1
        return self._first_attention.halves

    def control(
        self,
        pano: Tensor,
        timestep: Tensor,
        text: Tensor,
        layout: Tensor,
        strength: float = 1,
        added: AddedConditions = None,
    ) -> Residuals:
        """`layout` comes from `embed_layout`."""
        pano = widen(pano, len(pano) * self._count_halves(pano, text))
        skips, middle = self.controlnet(
            pano, timestep, text, layout, strength, added_cond_kwargs=added, return_dict=False
        )
        return Residuals(skips, middle)

    def alone(
        self,
        branch: BranchName,
        x: Tensor,
        timestep: Tensor,
        text: Tensor,
        residuals: Residuals | None = None,
        added: AddedConditions = None,
    ) -> Tensor:
        """Predict with one branch."""
        halves = self._count_halves(x, text)
        return (
            self.branches[branch]
            .walk(x, timestep, text, halves=halves, residuals=residuals, added=added)
            .finish()
        )

    def __call__(
        self,
        pano: Tensor,
        views: Tensor,
        rig: Rig,
        timestep: Tensor,
        text: Tensor,
        residuals: Residuals | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Predict for (batch, C, H, W) panoramas and their (batch * views, C, size, size) views.

        `timestep` is (1,) or (batch,), and `text` is (batch, tokens, width).
        """
        halves = self._count_halves(pano, text)
        pano_walk = self.branches["pano"].walk(
            pano, timestep, text, halves=halves, residuals=residuals
        )
        view_walk = self.branches["views"].walk(views, timestep, text, halves=halves)
        encodings = self._encodings.setdefault(rig, {})
        for index, projection in enumerate(self.projections):
            if pano_walk.is_done:
                break
            link = rig.link(pano_walk.features, view_walk.features)
            key = (index, pano_walk.features.shape[-2:])
            if key not in encodings:
                encodings[key] = projection.encode(link)
            pano, views = projection(pano_walk.features, view_walk.features, link, encodings[key])
            pano_walk.resume(pano)
            view_walk.resume(views)
        return pano_walk.finish(), view_walk.finish()
