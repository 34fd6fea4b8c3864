"""The two denoising stages: a base UNet with its layout ControlNet, and then the paper's recipe on that frozen base."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm.auto import tqdm

from .. import sphere
from ..model.branch import Residuals, pad_columns
from ..model.denoiser import Denoiser
from ..model.rig import Rig, view_images
from ..prompts import embed
from .data import Panoramas
from .loop import Budget, fit

DROPPED_PROMPTS = 0.1
WITH_LAYOUT = 3 / 8  # of each batch
VIEWS = 20


@dataclass(frozen=True)
class Batch:
    images: Tensor
    latents: Tensor
    layouts: Tensor  # for the first samples only
    text: Tensor
    timesteps: Tensor


class Batches:
    """Draws panoramas with a random roll and mirror. Their latents are encoded once, at a few sub-latent shifts."""

    def __init__(self, pipe: Any, data: Panoramas) -> None:
        self.pipe, self.data, self.factor = pipe, data, pipe.vae_scale_factor
        self.variants = [(mirror, shift * self.factor // 4) for shift, mirror in enumerate((False, True) * 2)]
        self.latents = torch.cat([
            torch.stack([self._encode_panoramas(self._vary(data.images(chunk), *v)) for v in self.variants], 1)
            for chunk in tqdm(np.array_split(np.arange(len(data)), -(-len(data) // 8)), "latents", mininterval=2)
        ])  # fmt: skip

    @staticmethod
    def _vary(images: Tensor, mirror: bool, shift: int) -> Tensor:
        return (images.flip(-1) if mirror else images).roll(shift, -1)

    @torch.no_grad()
    def encode(self, images: Tensor) -> Tensor:
        vae = self.pipe.vae
        images = images.to(vae.device, memory_format=torch.channels_last)
        return vae.encode(images).latents.float() * vae.config.scaling_factor

    def _encode_panoramas(self, images: Tensor) -> Tensor:
        return self.encode(pad_columns(images, 4 * self.factor))[..., 4:-4].cpu()

    def draw(self, rng: np.random.Generator, size: int) -> Batch:
        guided = max(1, round(size * WITH_LAYOUT))
        picks = np.append(rng.choice(list(self.data.layouts), guided), rng.integers(len(self.data), size=size - guided))
        images, latents, layouts, prompts = [], [], [], []
        for pick, image in zip(picks, self.data.images(picks), strict=True):
            variant, roll = rng.integers(len(self.variants)), int(rng.integers(self.latents.shape[-1]))
            mirror, shift = self.variants[variant]
            latents.append(self.latents[pick, variant].roll(roll, -1))
            images.append(self._vary(image, mirror, shift + roll * self.factor))
            if len(images) <= guided:
                layouts.append(
                    self._vary(self.data.layouts[pick], mirror, shift + roll * self.factor).expand(3, -1, -1)
                )
            prompts.append("" if rng.random() < DROPPED_PROMPTS else str(rng.choice(self.data.captions[pick])))
        with torch.no_grad():
            text = embed(self.pipe.encoders, prompts, self.pipe.unet.device).tokens
        # Evenly spaced timesteps steady the gradient. They are drawn in to the middle, where shapes are decided.
        even = (rng.permutation(size) + rng.random(size)) / size
        spread = (even + np.sin(2 * np.pi * even) / (4 * np.pi)) * self.pipe.scheduler.config.num_train_timesteps
        tensors = torch.stack(images), torch.stack(latents), torch.stack(layouts), text, torch.from_numpy(spread).long()
        return Batch(*(tensor.to(self.pipe.unet.device) for tensor in tensors))

    def views(self, images: Tensor, cameras: np.ndarray) -> Tensor:
        return self.encode(view_images(images, cameras, self.pipe.adapter.config.view_size * self.factor))


def _noised(scheduler: Any, clean: Tensor, noise: Tensor, timesteps: Tensor) -> tuple[Tensor, Tensor]:
    """The network's input and its target."""
    timesteps = timesteps.repeat_interleave(len(clean) // len(timesteps))
    plain = scheduler.config.prediction_type == "epsilon"
    return scheduler.add_noise(clean, noise, timesteps), noise if plain else scheduler.get_velocity(
        clean, noise, timesteps
    )


def _residuals(denoiser: Denoiser, noisy: Tensor, batch: Batch) -> Residuals:
    """The ControlNet's residuals for the samples that have a layout, and zeros for the rest."""
    count = len(batch.layouts)
    hint = denoiser.embed_layout(batch.layouts.contiguous(memory_format=torch.channels_last))
    skips, middle = denoiser.control(noisy[:count], batch.timesteps[:count], batch.text[:count], hint)
    *skips, middle = (F.pad(one, (0, 0, 0, 0, 0, 0, 0, len(noisy) - count)) for one in (*skips, middle))
    return skips, middle


def _pano_loss(output: Tensor, target: Tensor, images: Tensor) -> Tensor:
    """Squared error that counts suns and lamps up to four times: they are a few pixels, but most of the light."""
    rows, columns = target.shape[-2:]
    lights = F.adaptive_max_pool2d((images.mean(1, keepdim=True) > 0.9).float(), (rows, columns))
    weights = 1 + lights * (40 / lights.sum((2, 3), keepdim=True).clamp(min=1)).clamp(max=3)
    return ((output.float() - target).square() * weights).mean()


def train_base(batches: Batches, budget: Budget, checkpoint: Path) -> list[float]:
    """Train the UNet from nothing, on panoramas and on single views, together with the ControlNet."""
    pipe = batches.pipe
    models = nn.ModuleList([pipe.unet, pipe.controlnet]).requires_grad_()
    denoiser = Denoiser(pipe.unet, None, pipe.controlnet, training=True)

    def loss(rng: np.random.Generator) -> Tensor:
        batch = batches.draw(rng, budget.batch)
        noisy, target = _noised(pipe.scheduler, batch.latents, torch.randn_like(batch.latents), batch.timesteps)
        output = denoiser.pano_alone(noisy, batch.timesteps, batch.text, _residuals(denoiser, noisy, batch))
        total = _pano_loss(output, target, batch.images)
        if rng.random() < 0.25:
            views = batches.views(batch.images, sphere.random_cameras(rng, budget.batch))
            noisy, target = _noised(pipe.scheduler, views, torch.randn_like(views), batch.timesteps)
            total = total + F.mse_loss(denoiser.views_alone(noisy, batch.timesteps, batch.text).float(), target) / 3
        return total

    return fit(models, loss, budget, checkpoint)


def train_adapter(batches: Batches, budget: Budget, checkpoint: Path) -> list[float]:
    """Train both LoRAs and projection attention: 20 random views of each panorama, with noise that they share."""
    pipe = batches.pipe
    nn.ModuleList([pipe.unet, pipe.controlnet]).requires_grad_(False)
    denoiser = Denoiser(pipe.unet, pipe.adapter, pipe.controlnet, training=True)

    def loss(rng: np.random.Generator) -> Tensor:
        batch = batches.draw(rng, budget.batch)
        cameras = sphere.random_cameras(rng, budget.batch * VIEWS).reshape(-1, VIEWS, 2)
        rig, views, noise = Rig(cameras), batches.views(batch.images, cameras), torch.randn_like(batch.latents)
        pano, pano_target = _noised(pipe.scheduler, batch.latents, noise, batch.timesteps)
        views, view_target = _noised(pipe.scheduler, views, rig.sample(noise, views.shape[-1]), batch.timesteps)
        pano, views = denoiser(pano, views, rig, batch.timesteps, batch.text, _residuals(denoiser, pano, batch))
        return _pano_loss(pano, pano_target, batch.images) + F.mse_loss(views.float(), view_target)

    return fit(pipe.adapter.requires_grad_(), loss, budget, checkpoint)
