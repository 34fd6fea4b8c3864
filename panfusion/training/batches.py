"""Draws training batches.

A sample depends only on its place in the whole batch, however many processes share that.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from diffusers import DDPMScheduler
from torch import Tensor
from tqdm.auto import tqdm

from ..errors import PanFusionError
from ..imaging import sphere
from ..imaging.layout import condition
from ..network.rig import view_images
from ..pipeline import PanFusionPipeline
from ..sampling.codec import Codec
from .data import Panoramas, cached
from .runtime import runtime


@dataclass(frozen=True)
class Mix:
    """What a stage trains on."""

    dropped: float  # the share of prompts that are left empty
    with_layout: float  # the share of each batch that has a layout
    # Favours the middle timesteps and the lights, as a small new model needs.
    from_nothing: bool = False


@dataclass(frozen=True)
class Batch:
    rngs: list[np.random.Generator]
    images: Tensor
    latents: Tensor
    layouts: Tensor  # for the first samples only
    text: Tensor
    timesteps: Tensor

    def noise(self, like: Tensor) -> Tensor:
        draws = [
            rng.standard_normal(like.numel() // len(self.rngs), np.float32) for rng in self.rngs
        ]
        return torch.from_numpy(np.stack(draws)).view(like.shape).to(like.device)

    def cameras(self, count: int) -> np.ndarray:
        return np.stack([sphere.random_cameras(rng, count) for rng in self.rngs])


class Batches:
    """Panoramas with a random roll and mirror.

    A roll by whole latent pixels only rolls the latents, so those are encoded once, for a few
    mirrors and shifts. Views look in new directions every time, so they are encoded every time.
    """

    def __init__(self, pipe: PanFusionPipeline, data: Panoramas, work: Path) -> None:
        self.pipe = pipe
        self.data = data
        self.factor = pipe.vae_scale_factor
        self.scheduler = DDPMScheduler.from_config(pipe.scheduler.config)
        self.variants = [
            (mirror, shift * self.factor // 4) for shift, mirror in enumerate((False, True) * 2)
        ]

        @torch.no_grad()
        def fill(latents: np.ndarray) -> None:
            codec = Codec(pipe.vae, pipe.placement, wrap=True)
            for index in tqdm(range(len(data)), "latents", mininterval=2):
                image = data.images(np.array([index]))
                latents[index] = codec.encode(
                    torch.cat([self._vary(image, *one) for one in self.variants])
                ).cpu()

        vae = hashlib.sha256(
            b"".join(one.detach().cpu().numpy().tobytes() for one in pipe.vae.parameters())
        ).hexdigest()
        rows = data.pixels.shape[1] // self.factor
        shape = (len(data), len(self.variants), pipe.unet.config.in_channels, rows, 2 * rows)
        self.latents = cached(
            work / f"latents-{data.digest}-{vae[:8]}.npy", shape, np.float16, fill
        )

    @staticmethod
    def _vary(images: Tensor, mirror: bool, shift: int) -> Tensor:
        return (images.flip(-1) if mirror else images).roll(shift, -1)

    def draw(self, rng: np.random.Generator, size: int, mix: Mix) -> Batch:
        """This process's share of a batch."""
        accelerator = runtime(self.pipe.unet.device)
        height = self.data.pixels.shape[1]
        if size % accelerator.num_processes:
            raise PanFusionError(
                f"a batch of {size} cannot be shared among {accelerator.num_processes} processes"
            )
        guided = int(np.ceil(size * mix.with_layout))
        with_layouts = list(self.data.layouts)
        # Evenly spaced timesteps steady the gradient. Shapes are decided in the middle ones.
        times = (rng.permutation(size) + rng.random(size)) / size
        if mix.from_nothing:
            times += np.sin(2 * np.pi * times) / (4 * np.pi)
        mine = range(accelerator.process_index, size, accelerator.num_processes)
        rngs = rng.spawn(size)
        images = []
        latents = []
        layouts = [torch.empty(0, 3, height, 2 * height)]
        prompts = []
        for place in mine:
            own = rngs[place]
            pick = own.choice(with_layouts) if place < guided else own.integers(len(self.data))
            variant = own.integers(len(self.variants))
            roll = int(own.integers(self.latents.shape[-1]))
            mirror = self.variants[variant][0]
            shift = self.variants[variant][1] + roll * self.factor
            latents.append(torch.tensor(self.latents[pick, variant]).float().roll(roll, -1))
            images.append(self._vary(self.data.images(np.array([pick]))[0], mirror, shift))
            if place < guided:
                hint = torch.from_numpy(condition(self.data.layouts[pick], height))
                layouts.append(self._vary(hint, mirror, shift).expand(1, 3, -1, -1))
            caption = self.pipe.config.prompt_template.replace(
                "{prompt}", own.choice(self.data.captions[pick])
            )
            prompts.append("" if own.random() < mix.dropped else caption)
        with torch.no_grad():
            text = self.pipe.prompt_encoder().embed(prompts).tokens
        timesteps = torch.from_numpy(times[mine] * self.scheduler.config.num_train_timesteps).long()
        tensors = torch.stack(images), torch.stack(latents), torch.cat(layouts), text, timesteps
        return Batch(
            [rngs[place] for place in mine],
            *(tensor.to(self.pipe.unet.device) for tensor in tensors),
        )

    @torch.no_grad()
    def views(self, images: Tensor, cameras: np.ndarray) -> Tensor:
        seen = view_images(images, cameras, self.pipe.adapter.config.view_size * self.factor)
        return Codec(self.pipe.vae, self.pipe.placement, wrap=False).encode(seen)

    def noised(self, clean: Tensor, noise: Tensor, timesteps: Tensor) -> tuple[Tensor, Tensor]:
        """The network's input and its target."""
        timesteps = timesteps.repeat_interleave(len(clean) // len(timesteps))
        is_plain = self.scheduler.config.prediction_type == "epsilon"
        target = noise if is_plain else self.scheduler.get_velocity(clean, noise, timesteps)
        return self.scheduler.add_noise(clean, noise, timesteps), target
