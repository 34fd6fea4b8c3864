"""Equirectangular-perspective projection attention (the paper's section 3.3), which joins the two
branches.
"""

import torch
import torch.nn.functional as F
from diffusers.models.attention import FeedForward
from torch import Tensor, nn

from .rig import Link

HEAD_CHANNELS = 32


def default_bands(count: int) -> Tensor:
    """The frequencies of a new model's spherical encoding."""
    base = 2 if count <= 80 else 5000 ** (2.5 / count)
    return base ** torch.arange(count, dtype=torch.float32)


def spherical_encoding(coordinates: Tensor, bands: Tensor) -> Tensor:
    """(..., 2) fp32 longitudes and latitudes as (..., 4 * bands) features."""
    # Phases reach 1e24, and Metal's sine is not exact for large arguments.
    device = "cpu" if coordinates.is_mps else coordinates.device
    phases = (coordinates.to(device)[..., None] * bands.to(device)).flatten(-2)
    return torch.cat([phases.sin(), phases.cos()], -1).to(coordinates.device)


class ProjectionAttention(nn.Module):
    band_bits: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(channels)
        self.norm2 = nn.LayerNorm(channels)
        self.to_q, self.to_k, self.to_v = (
            nn.Linear(channels, channels, bias=False) for _ in range(3)
        )
        self.to_out = nn.Linear(channels, channels)
        self.ff = FeedForward(channels, activation_fn="geglu")
        # Rounding a band changes the encoding completely. Held as the integer with the same bits,
        # it survives any cast.
        self.register_buffer("band_bits", default_bands(channels // 4).view(torch.int32))
        for parameter in (*self.to_out.parameters(), *self.ff.net[-1].parameters()):
            nn.init.zeros_(parameter)

    def _attend(self, x: Tensor, own: Tensor, other: Tensor, bias: Tensor) -> Tensor:
        query, key, value = (
            tokens.unflatten(-1, (-1, HEAD_CHANNELS)).transpose(1, 2)
            for tokens in (self.to_q(own), self.to_k(other), self.to_v(other))
        )
        x = x + self.to_out(
            F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2)
        )
        return x + self.ff(self.norm2(x))

    def encode(self, link: Link) -> tuple[Tensor, Tensor]:
        """The encodings of the panorama and of the views."""
        bands = self.band_bits.view(torch.float32)
        dtype = link.pano_bias.dtype
        pano, views = (
            spherical_encoding(c, bands).to(dtype)
            for c in (link.pano_coordinates, link.view_coordinates)
        )
        return pano, views

    def forward(
        self, pano: Tensor, views: Tensor, link: Link, codes: tuple[Tensor, Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Let (batch, C, H, W) panoramas and their (batch * views, C, size, size) views read each
        other.
        """
        batch, channels = pano.shape[:2]
        pano = pano.permute(0, 2, 3, 1)
        views = views.permute(0, 2, 3, 1)
        pano_tokens = pano.reshape(batch, -1, channels)
        view_tokens = views.reshape(batch, -1, channels)
        pano_normed = self.norm1(pano_tokens + codes[0])
        view_normed = self.norm1(view_tokens + codes[1])
        pano = self._attend(pano_tokens, pano_normed, view_normed, link.pano_bias).reshape(
            pano.shape
        )
        views = self._attend(view_tokens, view_normed, pano_normed, link.view_bias).reshape(
            views.shape
        )
        return pano.permute(0, 3, 1, 2), views.permute(0, 3, 1, 2)
