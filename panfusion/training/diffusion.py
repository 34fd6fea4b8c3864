"""The denoising stages: the paper's two on a frozen base, and the one that makes the starter's base
from nothing.
"""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..network.branch import Residuals
from ..network.denoiser import Denoiser
from ..network.rig import Rig
from .batches import Batch, Batches, Mix
from .loop import Budget, fit

VIEWS = 20
STARTER = Mix(dropped=0.1, with_layout=3 / 8, from_nothing=True)
ADAPTER = Mix(dropped=0.2, with_layout=0)
LAYOUT = Mix(dropped=0.5, with_layout=1)


def _residuals(denoiser: Denoiser, noisy: Tensor, batch: Batch) -> Residuals | None:
    """The ControlNet's residuals for the samples that have a layout, and zeros for the rest."""
    if not (count := len(batch.layouts)):
        return None
    hint = denoiser.embed_layout(batch.layouts.contiguous(memory_format=torch.channels_last))
    skips, middle = denoiser.control(
        noisy[:count], batch.timesteps[:count], batch.text[:count], hint
    )
    *skips, middle = (
        F.pad(one, (0, 0, 0, 0, 0, 0, 0, len(noisy) - count)) for one in (*skips, middle)
    )
    return Residuals(skips, middle)


def _pano_loss(output: Tensor, target: Tensor, images: Tensor, mix: Mix) -> Tensor:
    """Squared error.

    From nothing, suns and lamps count up to fourfold: few pixels, but most of the light.
    """
    errors = (output.float() - target).square()
    if not mix.from_nothing:
        return errors.mean()
    lights = F.adaptive_max_pool2d((images.mean(1, keepdim=True) > 0.9).float(), target.shape[-2:])
    weights = 1 + lights * (40 / lights.sum((2, 3), keepdim=True).clamp(min=1)).clamp(max=3)
    return (errors * weights).mean()


def _samples(batches: Batches, mix: Mix) -> np.ndarray:
    """Two panoramas, of the same captions and seed every time."""
    data = batches.data
    pictures = []
    for index in (list(data.layouts) if mix.with_layout else range(len(data)))[:2]:
        layout = data.layouts[index] if mix.with_layout else None
        seeded = torch.Generator().manual_seed(0)
        (images,) = batches.pipe(
            data.captions[index][0],
            layout=layout,
            generator=seeded,
            output_type="np",
            return_dict=False,
        )
        pictures.append(images[0])
    return np.stack(pictures)


def train_base(batches: Batches, budget: Budget, checkpoint: Path) -> list[float]:
    """Train the UNet from nothing, on panoramas and on single views, together with the ControlNet."""
    pipe = batches.pipe
    models = nn.ModuleList([pipe.unet, pipe.controlnet]).requires_grad_()
    denoiser = Denoiser(pipe.unet, None, pipe.controlnet, training=True)

    def loss(rng: np.random.Generator) -> Tensor:
        batch = batches.draw(rng, budget.batch, STARTER)
        noisy, target = batches.noised(batch.latents, batch.noise(batch.latents), batch.timesteps)
        output = denoiser.alone(
            "pano", noisy, batch.timesteps, batch.text, _residuals(denoiser, noisy, batch)
        )
        total = _pano_loss(output, target, batch.images, STARTER)
        if rng.random() < 0.25:
            views = batches.views(batch.images, batch.cameras(1))
            noisy, target = batches.noised(views, batch.noise(views), batch.timesteps)
            total = (
                total
                + F.mse_loss(
                    denoiser.alone("views", noisy, batch.timesteps, batch.text).float(), target
                )
                / 3
            )
        return total

    return fit(models, loss, budget, checkpoint, lambda: _samples(batches, STARTER))


def train_part(
    batches: Batches, part: nn.Module, mix: Mix, budget: Budget, checkpoint: Path
) -> list[float]:
    """Train the adapter or the ControlNet with all else frozen: 20 random views of each panorama,
    with shared noise.
    """
    pipe = batches.pipe
    controlnet = pipe.controlnet if mix.with_layout else None
    denoiser = Denoiser(pipe.unet, pipe.adapter, controlnet, training=True)
    for model in pipe.components.values():
        if isinstance(model, nn.Module):
            model.requires_grad_(model is part)

    def loss(rng: np.random.Generator) -> Tensor:
        batch = batches.draw(rng, budget.batch, mix)
        cameras = batch.cameras(VIEWS)
        noise = batch.noise(batch.latents)
        rig = Rig(cameras)
        views = batches.views(batch.images, cameras)
        pano, pano_target = batches.noised(batch.latents, noise, batch.timesteps)
        views, view_target = batches.noised(
            views, rig.sample(noise, views.shape[-1]), batch.timesteps
        )
        pano, views = denoiser(
            pano, views, rig, batch.timesteps, batch.text, _residuals(denoiser, pano, batch)
        )
        return _pano_loss(pano, pano_target, batch.images, mix) + F.mse_loss(
            views.float(), view_target
        )

    return fit(part, loss, budget, checkpoint, lambda: _samples(batches, mix))
