"""Turns scenes into what the range network reads, and what it should answer."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...hdr.features import CELL, Features, describe, pooled
from ...hdr.levels import luminance
from ...hdr.measure import exposed
from .cameras import hold_back, shoot
from .scene import AREAS, Label, Rng, Scene

GLARE = 60.0  # the radiance, at the usual exposure, above which the light near a sun is the sun's


class Truth(NamedTuple):
    radiance: Tensor  # of each cell, without the sun
    sun_flux: Tensor  # 3 channels
    sun_places: Tensor  # fine: the share of the sun in each place, or all 0 without one
    labels: Tensor  # fine
    indoors: Tensor  # 1 or 0, or a half where it is not known
    knot_gains: Tensor  # as in `cameras.Shot`
    fusing: Tensor


class Example(NamedTuple):
    features: Features
    hints: Tensor
    truth: Truth

    def tensors(self) -> list[Tensor]:
        return [*self.features, self.hints, *self.truth]

    @classmethod
    def from_tensors(cls, tensors: list[Tensor]) -> "Example":
        count = len(Features._fields)
        return cls(Features(*tensors[:count]), tensors[count], Truth(*tensors[count + 1 :]))


def _stops(scene: Scene, rng: Rng) -> float:
    """Away from the usual exposure. Nights are often shown dark."""
    if rng.random() < 0.55:
        return rng.normal(0, 0.12)
    if scene.hints.time in ("dusk", "night") or rng.random() < 0.15:
        return rng.uniform(-4, 0)
    return rng.uniform(-1.3, 1.3)


def _fine_labels(labels: Tensor) -> Tensor:
    """A lamp is smaller than the square that it labels."""
    size = CELL // 2
    things = labels & Label.ANYTHING
    has_lamp = F.max_pool2d((things == Label.LAMP).float(), size) > 0
    return things[:, size // 2 :: size, size // 2 :: size].masked_fill(has_lamp, Label.LAMP)


def photograph(scene: Scene, rng: Rng) -> Example:
    """One picture of a scene. There is no batch axis."""
    gain = 2 ** _stops(scene, rng)
    radiance = torch.from_numpy(exposed(scene.radiance) * gain).permute(2, 0, 1).contiguous()
    labels = torch.from_numpy(scene.labels)[None]
    # No smooth gain can undo this without a halo, so the network learns only to know such windows.
    if scene.hints.indoors and rng.random() < 0.2:
        radiance = hold_back(radiance, rng)

    near_sun = ((labels & Label.SUN) > 0) * torch.from_numpy(AREAS[..., 0])
    above_glare = (1 - GLARE * gain / (luminance(radiance) + 1e-6)).clamp(min=0)
    sun = radiance * above_glare * (near_sun > 0)
    places = pooled(near_sun * (1 + luminance(sun)), CELL // 2)
    shot = shoot(radiance, rng)
    truth = Truth(
        radiance=pooled(radiance - sun),
        sun_flux=(sun * near_sun).sum((1, 2)),
        sun_places=places / (places.sum() + 1e-12),
        labels=_fine_labels(labels),
        indoors=torch.tensor(0.5 if scene.hints.indoors is None else float(scene.hints.indoors)),
        knot_gains=shot.knot_gains,
        fusing=shot.fusing,
    )
    hints = torch.tensor(scene.hints.flags(), dtype=torch.float32)
    return Example(describe(shot.linear), hints, truth)
