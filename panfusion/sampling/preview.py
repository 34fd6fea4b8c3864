"""Cheap pictures of a panorama while it forms."""

import torch
import torch.nn.functional as F
from diffusers import AutoencoderTiny
from PIL import Image
from torch import Tensor

from ..runtime.placement import Placement
from .codec import Autoencoder, Codec, scale_factor_of


def _with_ones(latents: Tensor) -> Tensor:
    """The first of a batch, as (H, W, C + 1)."""
    return F.pad(latents[0].permute(1, 2, 0).float().cpu(), (0, 1), value=1)


@torch.no_grad()
def _fit_colours(vae: Autoencoder, placement: Placement) -> Tensor:
    """The affine map from a latent to a colour that comes nearest to the VAE, found on a patchwork."""
    patches = torch.randn(
        1, vae.config.latent_channels, 6, 6, generator=torch.Generator().manual_seed(0)
    )
    latents = F.interpolate(0.7 * patches, scale_factor=4)
    pictures = Codec(vae, placement, wrap=False).decode(latents)
    colours = F.avg_pool2d(pictures, scale_factor_of(vae))[0].permute(1, 2, 0).cpu()
    return torch.linalg.lstsq(
        _with_ones(latents).flatten(0, 1), colours.flatten(0, 1).nan_to_num()
    ).solution


class Previewer:
    """A full VAE would take longer than a step, so it is approximated.

    A tiny one is run as it is.
    """

    def __init__(self, vae: Autoencoder, placement: Placement) -> None:
        self._vae = vae
        self._colours = None if isinstance(vae, AutoencoderTiny) else _fit_colours(vae, placement)

    def picture(self, latents: Tensor, placement: Placement) -> Image.Image:
        if self._colours is None:
            decoded = Codec(self._vae, placement, wrap=True).decode(latents[:1])
            pixels = decoded[0].permute(1, 2, 0).cpu()
        else:
            pixels = _with_ones(latents) @ self._colours
        return Image.fromarray(((pixels.nan_to_num() + 1) * 127.5).clamp(0, 255).byte().numpy())
