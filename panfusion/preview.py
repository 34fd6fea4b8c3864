"""Cheap pictures of a panorama while it forms."""

import time
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

INTERVAL = 0.25  # seconds

_colours: WeakKeyDictionary[Any, Tensor] = WeakKeyDictionary()


def _affine(latents: Tensor) -> Tensor:
    return F.pad(latents[0].permute(1, 2, 0).float().cpu(), (0, 1), value=1)


def _fit_colours(pipe: Any) -> Tensor:
    """The affine map from a latent to a colour that comes nearest to the VAE, found on a patchwork."""
    patches = torch.randn(1, pipe.unet.config.in_channels, 6, 6, generator=torch.Generator().manual_seed(0))
    latents = F.interpolate(0.7 * patches, scale_factor=4)
    colours = F.avg_pool2d(pipe.decode(latents, wrap=False), pipe.vae_scale_factor)[0].permute(1, 2, 0).cpu()
    return torch.linalg.lstsq(_affine(latents).flatten(0, 1), colours.flatten(0, 1).nan_to_num()).solution


class Previewer:
    """Passes on a picture now and then. A full VAE would take longer than a step, so it is approximated."""

    def __init__(self, pipe: Any, show: Callable[[Image.Image], None]) -> None:
        self._pipe, self._show, self._due = pipe, show, 0.0
        if type(pipe.vae).__name__ != "AutoencoderTiny" and pipe.vae not in _colours:
            _colours[pipe.vae] = _fit_colours(pipe)

    def offer(self, latents: Tensor) -> None:
        if time.monotonic() < self._due:
            return
        if (colours := _colours.get(self._pipe.vae)) is None:
            pixels = self._pipe.decode(latents[:1])[0].permute(1, 2, 0).cpu()
        else:
            pixels = _affine(latents) @ colours
        self._show(Image.fromarray(((pixels.nan_to_num() + 1) * 127.5).clamp(0, 255).byte().numpy()))
        self._due = time.monotonic() + INTERVAL
