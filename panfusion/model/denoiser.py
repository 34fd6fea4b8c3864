"""The two-branch denoiser (the paper's figure 2), for sampling and for training."""

from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from ..memory import Placement, twin
from .adapter import PanFusionAdapter
from .branch import Added, Residuals, apply_lora, finish, streamline, walk
from .rig import Rig


class Denoiser:
    """Arranges a pipeline's models for one run, and leaves them as they are.

    Args:
        pano, views: Whether each branch will be used.
        guided: Whether the two halves of every batch differ in their prompt alone.
        training: Keep the LoRAs apart from the frozen weights, so that gradients reach them.
    """

    def __init__(
        self,
        unet: Any,
        adapter: PanFusionAdapter | None = None,
        controlnet: Any = None,
        *,
        pano: bool = True,
        views: bool = True,
        guided: bool = False,
        training: bool = False,
        placement: Placement | None = None,
    ) -> None:
        placement = placement or Placement(unet.device)
        unet, adapter = placement.stage(unet), adapter and placement.stage(adapter)

        def arranged(model: Any) -> Any:
            model = twin(model)
            streamline(model, guided=guided, on_cpu=placement.device.type == "cpu")
            return model

        def branch(name: str) -> Any:
            model = arranged(unet)
            if adapter is not None:
                model = apply_lora(model, adapter.pairs(name), adapter.config.rank, merge=not training)
            return placement.stream(model)

        self.pano_unet = branch("pano") if pano else None
        self.view_unet = branch("views") if views else None
        self.projections = [placement.stream(one) for one in adapter.projections] if adapter is not None else []
        self._encodings: WeakKeyDictionary[Rig, dict[Any, tuple[Tensor, Tensor]]] = WeakKeyDictionary()
        if controlnet is not None:
            # A layout's embedding does not depend on the step, so it is taken out of the ControlNet and made once.
            controlnet = arranged(placement.stage(controlnet))
            self.embed_layout = placement.stream(controlnet.controlnet_cond_embedding)
            controlnet.controlnet_cond_embedding = nn.Identity()
            self.controlnet = placement.stream(controlnet)

    def control(
        self, pano: Tensor, timestep: Tensor, text: Tensor, layout: Tensor, strength: float = 1, added: Added = None
    ) -> Residuals:
        """`layout` comes from `embed_layout`."""
        return self.controlnet(pano, timestep, text, layout, strength, added_cond_kwargs=added, return_dict=False)

    def pano_alone(
        self, pano: Tensor, timestep: Tensor, text: Tensor, residuals: Residuals | None = None, added: Added = None
    ) -> Tensor:
        return finish(walk(self.pano_unet, pano, timestep, text, wrap=True, residuals=residuals, added=added))

    def views_alone(
        self, views: Tensor, timestep: Tensor, text: Tensor, residuals: Residuals | None = None, added: Added = None
    ) -> Tensor:
        return finish(walk(self.view_unet, views, timestep, text, wrap=False, residuals=residuals, added=added))

    def __call__(
        self, pano: Tensor, views: Tensor, rig: Rig, timestep: Tensor, text: Tensor, residuals: Residuals | None = None
    ) -> tuple[Tensor, Tensor]:
        """Predict for (batch, C, H, W) panoramas and their (batch * views, C, size, size) views.

        `timestep` is (1,) or (batch,), and `text` is (batch, tokens, width).
        """
        pano_walk = walk(self.pano_unet, pano, timestep, text, wrap=True, residuals=residuals)
        view_walk = walk(self.view_unet, views, timestep, text, wrap=False)
        encodings = self._encodings.setdefault(rig, {})
        for index, projection in enumerate(self.projections):
            pano, views = (pano_walk.send(pano), view_walk.send(views)) if index else (next(pano_walk), next(view_walk))
            link, key = rig.link(pano, views), (index, pano.shape[-2:])
            if key not in encodings:
                encodings[key] = projection.encode(link)
            pano, views = projection(pano, views, link, encodings[key])
        return finish(pano_walk, pano), finish(view_walk, views)
