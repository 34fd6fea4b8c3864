"""One step's prediction: the denoiser with guidance, rotation and the layout around it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from ..imaging.tiles import tiled
from ..network.adapter import BranchName
from ..network.architectures import Embeddings, StableDiffusion
from ..network.denoiser import Denoiser
from ..network.rig import Rig
from ..network.streamline import widen
from ..quality import Quality
from .schedule import StepPlan, plan_steps


class Predict(Protocol):
    """What the denoising loop needs. The speed-ups wrap one of these in another."""

    def __call__(self, sample: Tensor, timestep: Tensor, plan: StepPlan) -> Tensor: ...


@dataclass(frozen=True)
class Packing:
    """Joins a batch of panoramas and, if there are any, their views into one (batch, 1, 1, n)
    sample.
    """

    shapes: list[torch.Size]

    def pack(self, parts: list[Tensor]) -> Tensor:
        return torch.cat([part.reshape(len(parts[0]), 1, 1, -1) for part in parts], -1)

    def unpack(self, sample: Tensor) -> list[Tensor]:
        batch = self.shapes[0][0]
        parts = sample.split([shape.numel() // batch for shape in self.shapes], -1)
        return [
            part.reshape(-1, *shape[1:]) for part, shape in zip(parts, self.shapes, strict=True)
        ]


@dataclass(frozen=True)
class Steering:
    """A layout, embedded once for each quarter turn."""

    turns: list[Tensor]
    strength: float
    share: float  # of the steps


@dataclass(frozen=True)
class Predictor:
    denoiser: Denoiser
    architecture: StableDiffusion
    packing: Packing
    text: Embeddings  # with the negative half first, if guidance is above 1
    guidance: float
    vae_scale_factor: int
    wrap: bool
    chunked: bool  # run the halves of guidance one after the other
    rigs: Sequence[Rig]  # for each quarter turn, if there are views
    steering: Steering | None
    tile: int | None  # latent pixels

    def plan_steps(self, quality: Quality, count: int) -> list[StepPlan]:
        if self.tile is not None:  # tiles never stay in place
            quality = replace(quality, reuse=1)
        return plan_steps(quality, count, 1 if self.steering is None else self.steering.share)

    def _quarter_turns(self, plan: StepPlan) -> int:
        return plan.turn % 4 if self.wrap else 0

    def _denoise(
        self, parts: list[Tensor], timestep: Tensor, text: Embeddings, plan: StepPlan
    ) -> list[Tensor]:
        pano = parts[0]
        turns = self._quarter_turns(plan)
        height, width = (side * self.vae_scale_factor for side in pano.shape[-2:])
        added = self.architecture.added_conditions(text, height, width)
        if added is not None:  # then the halves differ from the first layer on
            pano = widen(pano, len(text.tokens))
        residuals = None
        if self.steering is not None and plan.steered:
            layout = self.steering.turns[turns]
            residuals = self.denoiser.control(
                pano, timestep, text.tokens, layout, self.steering.strength, added
            )
        if len(parts) > 1:
            return list(
                self.denoiser(pano, parts[1], self.rigs[turns], timestep, text.tokens, residuals)
            )
        branch: BranchName = "pano" if self.wrap and self.tile is None else "views"
        return [self.denoiser.alone(branch, pano, timestep, text.tokens, residuals, added)]

    def _guided(self, parts: list[Tensor], timestep: Tensor, plan: StepPlan) -> list[Tensor]:
        """Classifier-free guidance."""
        parts = [part.to(self.text.tokens.dtype) for part in parts]
        if self.guidance <= 1:
            return [output.float() for output in self._denoise(parts, timestep, self.text, plan)]
        negative_text = self.text.map(lambda x: x.chunk(2)[0])
        positive_text = self.text.map(lambda x: x.chunk(2)[1])
        if not plan.guided:
            return [
                output.float() for output in self._denoise(parts, timestep, positive_text, plan)
            ]
        if self.chunked:
            negatives = self._denoise(parts, timestep, negative_text, plan)
            positives = self._denoise(parts, timestep, positive_text, plan)
        else:
            outputs = self._denoise(parts, timestep, self.text, plan)
            negatives = [output.chunk(2)[0] for output in outputs]
            positives = [output.chunk(2)[1] for output in outputs]
        pairs = zip(negatives, positives, strict=True)
        return [
            negative.float().lerp(positive.float(), self.guidance) for negative, positive in pairs
        ]

    def _in_tiles(self, pano: Tensor, timestep: Tensor, plan: StepPlan, tile: int) -> Tensor:
        shift = (plan.turn - 1) * tile * 3 // 8  # so that the tiles' edges never stay in one place
        output = tiled(
            lambda x: self._guided([x], timestep, plan)[0], pano.roll(shift, -1), tile, tile // 4
        )
        return output.roll(-shift, -1)

    def __call__(self, sample: Tensor, timestep: Tensor, plan: StepPlan) -> Tensor:
        pano, *views = self.packing.unpack(sample)
        if self.tile is not None:
            return self.packing.pack([self._in_tiles(pano, timestep[None], plan, self.tile)])
        shift = self._quarter_turns(plan) * pano.shape[-1] // 4
        pano = pano.roll(shift, -1)
        if plan.views:
            pano, *views = self._guided([pano, *views], timestep[None], plan)
        else:  # the views are never looked at again, so anything finite does for them
            (pano,) = self._guided([pano], timestep[None], plan)
        return self.packing.pack([pano.roll(-shift, -1), *views])
