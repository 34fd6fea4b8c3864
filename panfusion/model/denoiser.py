"""The two-branch denoiser (the paper's figure 2), for sampling and for training."""

from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from .adapter import PanFusionAdapter
from .branch import Residuals, apply_lora, finish, streamline, twin, walk
from .rig import Rig


class Denoiser:
    """Arranges a pipeline's models for one run, and leaves them as they are.

    Args:
        views: Whether the view branch will be used.
        guided: Whether the two halves of every batch differ in their prompt alone.
        training: Keep the LoRAs apart from the frozen weights, so that gradients reach them.
    """

    def __init__(
        self,
        unet: Any,
        adapter: PanFusionAdapter | None = None,
        controlnet: Any = None,
        *,
        views: bool = True,
        guided: bool = False,
        training: bool = False,
    ) -> None:
        def branch(name: str) -> Any:
            model = twin(unet)
            streamline(model, guided=guided)
            if adapter is None:
                return model
            return apply_lora(model, adapter.pairs(name), adapter.config.rank, merge=not training)

        self.pano_unet = branch("pano")
        self.view_unet = branch("views") if views else None
        self.projections: list[Any] = list(adapter.projections) if adapter is not None else []
        self._encodings: WeakKeyDictionary[Rig, dict[Any, tuple[Tensor, Tensor]]] = WeakKeyDictionary()
        if controlnet is not None:
            # A layout's embedding does not depend on the step, so it is taken out of the ControlNet and made once.
            self.embed_layout = controlnet.controlnet_cond_embedding
            self.controlnet = twin(controlnet)
            self.controlnet.controlnet_cond_embedding = nn.Identity()
            streamline(self.controlnet, guided=guided)

    def control(self, pano: Tensor, timestep: Tensor, text: Tensor, embedded_layout: Tensor) -> Residuals:
        return self.controlnet(pano, timestep, text, embedded_layout, return_dict=False)

    def pano_alone(self, pano: Tensor, timestep: Tensor, text: Tensor, residuals: Residuals | None = None) -> Tensor:
        return finish(walk(self.pano_unet, pano, timestep, text, wrap=True, residuals=residuals))

    def views_alone(self, views: Tensor, timestep: Tensor, text: Tensor) -> Tensor:
        return finish(walk(self.view_unet, views, timestep, text, wrap=False))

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
