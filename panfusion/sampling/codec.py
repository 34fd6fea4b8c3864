"""Pictures to latents and back, without a seam."""

from collections.abc import Callable
from typing import TypeAlias

import torch
from diffusers import AutoencoderKL, AutoencoderTiny
from torch import Tensor

from ..imaging.tiles import tiled
from ..network.branch import pad_columns
from ..runtime.placement import Placement

PADDING = 8  # latent columns
TILE = 64  # latent pixels
OVERLAP = 16  # latent pixels
MAX_WHOLE = 128 * 256  # latent pixels: more than this is always tiled

Autoencoder: TypeAlias = AutoencoderKL | AutoencoderTiny


def scale_factor_of(vae: Autoencoder) -> int:
    """How many pixels make the side of a latent pixel."""
    return 2 ** (len(vae.config.block_out_channels) - 1)


class Codec:
    """A VAE, ready to run. With `wrap`, its pictures are panoramas."""

    def __init__(self, vae: Autoencoder, placement: Placement, *, wrap: bool) -> None:
        self._factor = scale_factor_of(vae)
        self._scaling = vae.config.scaling_factor
        self._dtype = vae.dtype
        self._vae = placement.ready(vae)
        self._placement = placement
        self._wrap = wrap

    def _run(self, network: Callable[[Tensor], Tensor], x: Tensor, unit: int) -> Tensor:
        """`unit` is how many of the input's pixels make one of the latent's."""

        def run(x: Tensor) -> Tensor:
            return network(
                x.to(self._placement.device, self._dtype, memory_format=torch.channels_last)
            ).float()

        if not self._wrap:
            return torch.cat(
                [run(chunk) for chunk in x.split(1 if self._placement.chunked else len(x))]
            )
        if self._placement.chunked or x[0, 0].numel() > MAX_WHOLE * unit**2:
            return tiled(run, x, TILE * unit, OVERLAP * unit, align=unit)
        padding = min(PADDING, x.shape[-1] // unit)
        crop = padding * self._factor // unit
        return run(pad_columns(x, padding * unit))[..., crop:-crop]

    def encode(self, pictures: Tensor) -> Tensor:
        """Pictures in [-1, 1]."""

        def network(x: Tensor) -> Tensor:
            output = self._vae.encode(x)
            return (
                output.latents
                if isinstance(self._vae, AutoencoderTiny)
                else output.latent_dist.mode()
            )

        return self._run(network, pictures, self._factor) * self._scaling

    def decode(self, latents: Tensor) -> Tensor:
        return self._run(lambda x: self._vae.decode(x).sample, latents / self._scaling, 1)
