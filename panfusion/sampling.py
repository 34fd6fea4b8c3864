"""The denoising loop. The solver sees both branches as one sample in a frame that never turns, so any solver works."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from .model.branch import Deep
from .model.denoiser import Denoiser
from .model.rig import Rig
from .model.streamline import widen
from .prompts import Text
from .quality import Move, Quality
from .tiles import tiled


@dataclass(frozen=True)
class Packing:
    """Joins a batch of panoramas and, if there are any, their views into one (batch, 1, 1, n) sample."""

    shapes: list[torch.Size]

    def pack(self, parts: list[Tensor]) -> Tensor:
        return torch.cat([part.reshape(len(parts[0]), 1, 1, -1) for part in parts], -1)

    def unpack(self, sample: Tensor) -> list[Tensor]:
        parts = sample.split([shape.numel() // self.shapes[0][0] for shape in self.shapes], -1)
        return [part.reshape(-1, *shape[1:]) for part, shape in zip(parts, self.shapes, strict=True)]


@dataclass(frozen=True)
class Steering:
    """A layout, embedded once for each quarter turn."""

    turns: list[Tensor]
    strength: float
    until: float  # the share of the steps that it steers


@dataclass(frozen=True)
class Predictor:
    """The guided network. `text` holds the negative half first, if guidance is above 1."""

    denoiser: Denoiser
    packing: Packing
    text: Text
    guidance: float
    quality: Quality
    pixels: int  # to a latent pixel's side
    wrap: bool = True
    chunked: bool = False
    rigs: list[Rig] = field(default_factory=list)
    steering: Steering | None = None
    tile: int | None = None  # latent pixels
    _deep: dict[int, tuple[Deep, Deep]] = field(default_factory=dict)  # for each chunk

    def moves(self, count: int) -> list[Move]:
        quality = self.quality if self.tile is None else replace(self.quality, reuse=1)  # tiles never stay in place
        return quality.moves(count, 1 if self.steering is None else self.steering.until)

    def _network(self, parts: list[Tensor], timestep: Tensor, text: Text, move: Move, chunk: int = 0) -> list[Tensor]:
        pano, added, residuals, turns = parts[0], None, None, move.turn % 4 if self.wrap else 0
        if move.whole:
            self._deep[chunk] = Deep(), Deep()
        if text.pooled is not None:  # SDXL is told the picture's size, and its halves differ from the first layer on
            pano, size = widen(pano, len(text.pooled)), [side * self.pixels for side in pano.shape[-2:]]
            sizes = torch.tensor([[*size, 0, 0, *size]] * len(pano), device=pano.device)
            added = {"text_embeds": text.pooled, "time_ids": sizes}
        if self.steering is not None and move.steered and move.whole:
            layout, strength = self.steering.turns[turns], self.steering.strength
            residuals = self.denoiser.control(pano, timestep, text.tokens, layout, strength, added)
        deep = self._deep[chunk]
        if len(parts) > 1:
            return list(self.denoiser(pano, parts[1], self.rigs[turns], timestep, text.tokens, residuals, deep))
        branch = "pano" if self.wrap and self.tile is None else "views"
        return [self.denoiser.alone(branch, pano, timestep, text.tokens, residuals, added, deep[0])]

    def _half(self, index: int) -> Text:
        return self.text.map(lambda x: x.chunk(2)[index])

    def _guided(self, parts: list[Tensor], timestep: Tensor, move: Move) -> list[Tensor]:
        parts = [part.to(self.text.tokens.dtype) for part in parts]
        if self.guidance <= 1 or not move.guided:
            text = self.text if self.guidance <= 1 else self._half(1)
            return [part.float() for part in self._network(parts, timestep, text, move)]
        if self.chunked:
            outputs = (self._network(parts, timestep, self._half(half), move, half) for half in (0, 1))
            halves: Any = zip(*outputs, strict=True)
        else:
            halves = [part.chunk(2) for part in self._network(parts, timestep, self.text, move)]
        return [negative.float().lerp(positive.float(), self.guidance) for negative, positive in halves]

    def __call__(self, sample: Tensor, timestep: Tensor, move: Move) -> Tensor:
        pano, *views = self.packing.unpack(sample)
        shift, timestep = move.turn % 4 * pano.shape[-1] // 4 if self.wrap else 0, timestep[None]
        if self.tile is not None:
            shift = (move.turn - 1) * self.tile * 3 // 8  # so that the tiles' edges never stay in one place
            pano = tiled(
                lambda x: self._guided([x], timestep, move)[0], pano.roll(shift, -1), self.tile, self.tile // 4
            )
        elif move.views:
            pano, *views = self._guided([pano.roll(shift, -1), *views], timestep, move)
        else:  # the views are never looked at again, so anything finite does for them
            (pano,) = self._guided([pano.roll(shift, -1)], timestep, move)
        return self.packing.pack([pano.roll(-shift, -1), *views])


@dataclass(frozen=True)
class Start:
    """A picture to start from, packed."""

    latents: Tensor
    strength: float
    mask: Tensor | None  # 1 where it may change


@dataclass
class Step:
    index: int
    count: int
    timestep: Tensor
    sample: Tensor  # the caller may replace it
    denoised: Tensor  # what the network now expects the result to be


def _denoised(scheduler: Any, scaled: Tensor, output: Tensor, timestep: Tensor) -> Tensor:
    kept = float(scheduler.alphas_cumprod[int(timestep)]) if hasattr(scheduler, "alphas_cumprod") else 1.0
    if scheduler.config.prediction_type == "epsilon":
        return (scaled - (1 - kept) ** 0.5 * output) / max(kept, 1e-8) ** 0.5
    return output if scheduler.config.prediction_type == "sample" else kept**0.5 * scaled - (1 - kept) ** 0.5 * output


def denoise(
    predict: Predictor, scheduler: Any, noise: Tensor, steps: int, generator: Any, start: Start | None = None
) -> Iterator[Step]:
    scheduler.set_timesteps(steps)
    skipped = 0 if start is None else (steps - max(1, int(steps * start.strength))) * scheduler.order
    timesteps = scheduler.timesteps[skipped:]
    if start is not None and hasattr(scheduler, "set_begin_index"):
        scheduler.set_begin_index(skipped)
    if start is None or start.strength == 1:
        sample = noise * scheduler.init_noise_sigma
    else:
        sample = scheduler.add_noise(start.latents, noise, timesteps[:1])
    extra = {"generator": generator} if "generator" in inspect.signature(scheduler.step).parameters else {}
    on_device = timesteps.to(sample.device)  # in one go: each copy waits for the device
    for index, (timestep, move) in enumerate(zip(timesteps, predict.moves(len(timesteps)), strict=True)):
        scaled = scheduler.scale_model_input(sample, timestep)
        output = predict(scaled, on_device[index], move)
        sample = scheduler.step(output, timestep, sample, **extra, return_dict=False)[0]
        if start is not None and start.mask is not None:
            following = timesteps[index + 1 : index + 2]
            kept = scheduler.add_noise(start.latents, noise, following) if len(following) else start.latents
            sample = kept.lerp(sample, start.mask)
        step = Step(index, len(timesteps), timestep, sample, _denoised(scheduler, scaled, output, timestep))
        yield step
        sample = step.sample
