"""Trains a small autoencoder from nothing."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from diffusers import AutoencoderTiny
from torch import Tensor

from .data import Panoramas, as_images
from .loop import Budget, fit

CROP = 64
LATENT_NOISE = 0.06  # with the pull towards unit scale, this is a VAE whose variance is fixed


def train_autoencoder(
    vae: AutoencoderTiny, data: Panoramas, budget: Budget, checkpoint: Path
) -> list[float]:
    height, width = data.pixels.shape[1:3]

    def loss(rng: np.random.Generator) -> Tensor:
        # Most of the detail lies near the horizon.
        tops = np.clip(rng.normal(0.5, 0.3, budget.batch), 0, 1) * (height - CROP)
        lefts, picks = (
            rng.integers(limit, size=budget.batch) for limit in (width - CROP, len(data))
        )
        crops = [
            data.pixels[i, y : y + CROP, x : x + CROP]
            for i, y, x in zip(picks, tops.astype(int), lefts, strict=True)
        ]
        images = as_images(np.stack(crops)).to(vae.device)
        latents = vae.encode(images).latents.float()
        error = (
            vae.decode(latents + LATENT_NOISE * torch.randn_like(latents)).sample.float() - images
        )
        edges = error.diff(dim=-1).abs().mean() + error.diff(dim=-2).abs().mean()
        # Latents that stay meaningful when shrunk keep their detail in high frequencies, which
        # suits diffusion.
        coarse = vae.decode(F.avg_pool2d(latents, 2)).sample.float() - F.avg_pool2d(images, 2)
        scale = latents.square().mean() + 8 * latents.mean((0, 2, 3)).square().mean()
        return (
            error.abs().mean()
            + error.square().mean() * 2
            + edges / 2
            + coarse.abs().mean() / 4
            + scale / 200
        )

    losses = fit(vae, loss, budget, checkpoint)
    with torch.no_grad():
        latents = vae.encode(data.images(np.arange(min(64, len(data)))).to(vae.device)).latents
    vae.register_to_config(scaling_factor=round(1 / latents.std().item(), 3))
    return losses
