"""Pictures to latents and back, without a seam."""

from typing import Any

import torch
from torch import Tensor

from .memory import Placement
from .model.branch import pad_columns
from .tiles import tiled

PADDING = 8  # latent columns
TILE, OVERLAP = 64, 16  # latent pixels
MAX_WHOLE = 128 * 256  # latent pixels: more than this is always tiled


class Codec:
    """A VAE, ready to run. With `wrap`, its pictures are panoramas."""

    def __init__(self, vae: Any, placement: Placement, *, wrap: bool) -> None:
        self.factor = 2 ** (len(vae.config.block_out_channels) - 1)
        self._scaling, self._dtype = vae.config.scaling_factor, vae.dtype
        self._vae, self._placement, self._wrap = placement.bring(vae), placement, wrap

    def _run(self, network: Any, x: Tensor, unit: int) -> Tensor:
        """`unit` is how many of the input's pixels make one of the latent's."""

        def run(x: Tensor) -> Tensor:
            return network(x.to(self._placement.device, self._dtype, memory_format=torch.channels_last)).float()

        if not self._wrap:
            return torch.cat([run(one) for one in x.split(1 if self._placement.chunked else len(x))])
        if self._placement.chunked or x[0, 0].numel() > MAX_WHOLE * unit**2:
            return tiled(run, x, TILE * unit, OVERLAP * unit, align=unit)
        padding = min(PADDING, x.shape[-1] // unit)
        crop = padding * self.factor // unit
        return run(pad_columns(x, padding * unit))[..., crop:-crop]

    def encode(self, pictures: Tensor) -> Tensor:
        """Pictures in [-1, 1]."""

        def network(x: Tensor) -> Tensor:
            output = self._vae.encode(x)
            return output.latent_dist.mode() if hasattr(output, "latent_dist") else output.latents

        return self._run(network, pictures, self.factor) * self._scaling

    def decode(self, latents: Tensor) -> Tensor:
        return self._run(lambda x: self._vae.decode(x).sample, latents / self._scaling, 1)
