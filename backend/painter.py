"""The calls that one request makes of the model: the panorama, its poles, and detail."""

from functools import partial
from typing import Any

import numpy as np
import torch

from panfusion.color import to_linear, to_srgb
from panfusion.finish.poles import repair_poles
from panfusion.monitor import Monitor
from panfusion.preview import Previewer
from panfusion.resize import Kernel, resample

from .engine import Engine
from .request import Request

POLE_STRENGTH = 0.3
FILL_STRENGTH = 0.6
DARK = 0.02
MAX_DETAIL = 4  # times the model's own width


class Painter:
    def __init__(self, engine: Engine, request: Request, monitor: Monitor) -> None:
        self._engine, self._request, self._monitor = engine, request, monitor
        pipe = engine.pipe
        self.width = 2 * pipe.native_height
        self._steps, self._views = pipe.plan(request.quality, request.steps, request.views)
        self._guidance = request.guidance or (pipe.config.default_guidance if request.prompt else 1)

    @property
    def settings(self) -> dict[str, Any]:
        pipe, request = self._engine.pipe, self._request
        return {
            "steps": self._steps,
            "guidance": self._guidance,
            "views": self._views,
            "layout": request.layout is not None,
            "layout_strength": request.layout_strength,
            "quality": request.quality,
            "device": self._engine.device.type,
            "dtype": str(pipe.unet.dtype).removeprefix("torch."),
            "offload": pipe.placement.offload,
            "loras": [[lora.path.name, lora.scale] for lora in self._engine.loras],
        }

    @property
    def header(self) -> dict[str, str]:
        return {
            "prompt": self._request.prompt,
            "negative_prompt": self._request.negative_prompt,
            "seed": str(self._request.seed),
        }

    def _call(self, stage: str, pipe: Any, *, copies: int = 1, previews: bool = False, **options: Any) -> np.ndarray:
        previewer = Previewer(pipe, self._monitor.preview) if previews else None

        def report(pipe: Any, step: int, _: Any, tensors: dict[str, torch.Tensor]) -> None:
            self._monitor.progress(stage, step + 1, pipe.num_timesteps)
            if previewer is not None:
                previewer.offer(tensors["denoised"])

        self._monitor.progress(stage, 0, self._steps)
        return pipe(
            self._request.prompt,
            negative_prompt=self._request.negative_prompt or None,
            num_inference_steps=self._steps,
            guidance_scale=self._guidance,
            num_images_per_prompt=copies,
            generator=torch.Generator().manual_seed(self._request.seed),
            callback_on_step_end=report,
            output_type="np",
            views=self._views,
            quality=self._request.quality,
            **options,
        ).images

    def panorama(
        self, layout: np.ndarray | None, start: np.ndarray | None, mask: np.ndarray | None, strength: float
    ) -> np.ndarray:
        """Linear light in [0, 1], at the model's own size. `start` is the same, and `mask` is (H, 2H, 1)."""
        options: dict[str, Any] = {"layout": layout, "layout_strength": self._request.layout_strength}
        if start is not None:
            options |= {"image": to_srgb(start)[None].astype(np.float32), "strength": strength}
            options |= {} if mask is None else {"mask_image": mask[None].clip(0, 1)}
        call = partial(self._call, "Generating", previews=self._monitor.wants_previews, **options)
        return to_linear(self._engine.paint(call, self._monitor)[0])

    def fill(self, radiance: np.ndarray, holes: np.ndarray, scale: np.float32) -> np.ndarray:
        """An HDRI with its holes repainted. It takes the model's change as a gain, so its range and detail stay."""
        start = to_srgb(resample((radiance * scale).clip(0, 1), self.width))[None].astype(np.float32)
        # A model cannot place what is narrower than a latent pixel, so there its change counts for less.
        share = resample(holes[..., None].astype(np.float32), self.width // self._engine.pipe.vae_scale_factor)
        mask, strength = (resample(share, self.width)[None] > 0.05).astype(np.float32), self._request.strength
        if not mask.any():
            return radiance
        call = partial(self._call, "Painting", image=start, mask_image=mask, strength=strength or FILL_STRENGTH)
        painted, unpainted = (
            to_linear(self._engine.paint(one, self._monitor, may_be_blank=True)[0]) + DARK
            for one in (call, lambda pipe: pipe.round_trip(start))
        )
        width = radiance.shape[1]
        gain = resample(painted / unpainted, width) ** resample(share, width)
        return radiance + np.minimum(radiance, 1 / scale) * (gain - 1)

    def repair_poles(self, radiance: np.ndarray) -> list[str]:
        pipe = self._engine.pipe
        side = pipe.native_height if pipe.adapter is None else pipe.adapter.config.view_size * pipe.vae_scale_factor

        def repaint(views: np.ndarray, mask: np.ndarray) -> np.ndarray:
            masks = np.broadcast_to(mask[..., None], (*views.shape[:3], 1)).astype(np.float32)
            options: dict[str, Any] = {
                "image": views.astype(np.float32),
                "mask_image": masks,
                "strength": POLE_STRENGTH,
            }
            call = partial(self._call, "Repairing the poles", copies=len(views), height=side, width=side, wrap=False)
            return self._engine.paint(partial(call, **options), self._monitor, may_be_blank=True)

        return repair_poles(radiance, None if self._request.quality == "draft" else repaint, side)

    def detail_width(self, size: int) -> int:
        unit = 2 * self._engine.pipe.size_unit
        return max(self.width, min(-(-size // unit) * unit, MAX_DETAIL * self.width))

    def add_detail(self, picture: np.ndarray, width: int) -> np.ndarray:
        """An sRGB picture, painted over in tiles at this width."""
        options: dict[str, Any] = {
            "image": resample(picture, width, Kernel.BICUBIC).clip(0, 1)[None],
            "strength": self._request.detail,
        }
        call = partial(self._call, "Adding detail", width=width, tile=self.width // 2, **options)
        return self._engine.paint(call, self._monitor, may_be_blank=True)[0]
