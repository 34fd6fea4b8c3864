"""The two-branch denoiser (the paper's figure 2), for sampling and for training."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from torch import Tensor, nn

from ..memory import Placement, twin
from .adapter import PanFusionAdapter
from .branch import Added, Branch, Deep, Residuals, attach_lora, finish, layer, merge_lora
from .rig import Rig
from .streamline import SharedHalves, streamline, widen


class Denoiser:
    """Arranges a pipeline's models for one run, and leaves them as they are.

    Where a call's `text` has twice as many rows as its panoramas, they are the two halves of guidance.

    Args:
        pano, views: Whether each branch will be used.
        text: The prompt of every call, if it is known, so that its keys and values are computed once.
        training: Keep the LoRAs apart from the frozen weights, so that gradients reach them.
        layer: Runs each of the UNet's layers.
    """

    def __init__(
        self,
        unet: Any,
        adapter: PanFusionAdapter | None = None,
        controlnet: Any = None,
        *,
        pano: bool = True,
        views: bool = True,
        text: Tensor | None = None,
        training: bool = False,
        placement: Placement | None = None,
        layer: Callable[..., Tensor] = layer,
    ) -> None:
        placement, self._first = placement or Placement(unet.device), SharedHalves()
        unet, adapter = placement.stage(unet), adapter and placement.stage(adapter)

        def arranged(model: Any) -> Any:
            streamline(model, self._first, text, on_cpu=placement.device.type == "cpu")
            return placement.stream(model)

        def branch(name: str) -> Branch:
            model = twin(unet)
            if adapter is not None and training:
                attach_lora(model, adapter.pairs(name), adapter.config.rank)
            elif adapter is not None:
                merge_lora(model, adapter.pairs(name))
            return Branch(arranged(model), name == "pano", layer)

        self.branches = {name: branch(name) for name, used in (("pano", pano), ("views", views)) if used}
        joined = adapter.projections if adapter is not None and pano and views else ()
        self.projections = [placement.stream(one) for one in joined]
        self._encodings: WeakKeyDictionary[Rig, dict[Any, tuple[Tensor, Tensor]]] = WeakKeyDictionary()
        if controlnet is not None:
            # A layout's embedding does not depend on the step, so it is taken out of the ControlNet and made once.
            controlnet = twin(placement.stage(controlnet))
            self.embed_layout = placement.stream(controlnet.controlnet_cond_embedding)
            controlnet.controlnet_cond_embedding = nn.Identity()
            self.controlnet = arranged(controlnet)

    def _halves(self, x: Tensor, text: Tensor) -> int:
        self._first.halves = 2 if len(text) == 2 * len(x) else 1
        return self._first.halves

    def control(
        self, pano: Tensor, timestep: Tensor, text: Tensor, layout: Tensor, strength: float = 1, added: Added = None
    ) -> Residuals:
        """`layout` comes from `embed_layout`."""
        pano = widen(pano, len(pano) * self._halves(pano, text))
        return self.controlnet(pano, timestep, text, layout, strength, added_cond_kwargs=added, return_dict=False)

    def alone(
        self,
        branch: str,
        x: Tensor,
        timestep: Tensor,
        text: Tensor,
        residuals: Residuals | None = None,
        added: Added = None,
        deep: Deep | None = None,
    ) -> Tensor:
        """Predict with the "pano" or the "views" branch."""
        options: dict[str, Any] = {"residuals": residuals, "added": added, "deep": deep}
        return finish(self.branches[branch].walk(x, timestep, text, halves=self._halves(x, text), **options))

    def __call__(
        self,
        pano: Tensor,
        views: Tensor,
        rig: Rig,
        timestep: Tensor,
        text: Tensor,
        residuals: Residuals | None = None,
        deep: tuple[Deep, Deep] | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Predict for (batch, C, H, W) panoramas and their (batch * views, C, size, size) views.

        `timestep` is (1,) or (batch,), and `text` is (batch, tokens, width).
        """
        halves, deep = self._halves(pano, text), deep or (Deep(), Deep())
        pano_walk = self.branches["pano"].walk(pano, timestep, text, halves=halves, residuals=residuals, deep=deep[0])
        view_walk = self.branches["views"].walk(views, timestep, text, halves=halves, deep=deep[1])
        if deep[0].features is not None:  # the branches meet only among the deep features
            return finish(pano_walk), finish(view_walk)
        encodings = self._encodings.setdefault(rig, {})
        for index, projection in enumerate(self.projections):
            pano, views = (pano_walk.send(pano), view_walk.send(views)) if index else (next(pano_walk), next(view_walk))
            link, key = rig.link(pano, views), (index, pano.shape[-2:])
            if key not in encodings:
                encodings[key] = projection.encode(link)
            pano, views = projection(pano, views, link, encodings[key])
        return finish(pano_walk, pano), finish(view_walk, views)
