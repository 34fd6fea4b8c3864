"""What the range networks, together, make of one picture."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from ..imaging.resize import Kernel, resample, shrunk
from .features import FINE_ROWS, ROWS, Features, describe
from .hints import NO_HINTS, Hints
from .levels import luminance
from .network import MEMBERS, Estimate, RangeNetwork, Thing, flux

WEIGHTS = Path(__file__).with_name("range.safetensors")
OPEN_SKY = 0.3  # of what is more than 30° up


@dataclass(frozen=True)
class Reading:
    """The fields of `network.Estimate` with no batch axis, and with probabilities for logits."""

    picture: Tensor  # (3, ROWS, 2 * ROWS): what was read
    features: Features
    curve: Tensor
    regional: Tensor
    highlights: Tensor
    sun_flux: Tensor
    sun_places: Tensor
    things: Tensor
    indoors: bool


@cache
def networks() -> nn.ModuleList:
    with torch.device("meta"):  # so that the caller's random state is left alone
        members = nn.ModuleList(RangeNetwork() for _ in range(MEMBERS))
    weights = {key: value.float() for key, value in load_file(WEIGHTS).items()}
    members.load_state_dict(weights, assign=True)
    return members.eval()


def planes(pixels: np.ndarray) -> Tensor:
    """(H, W, C) as (C, H, W), sharing its memory."""
    return torch.from_numpy(pixels).permute(2, 0, 1)


def _mirrored(maps: Tensor) -> Tensor:
    """Of a batch. What is not a map stays as it is."""
    return maps.flip(-1) if maps.ndim > 2 else maps


def _answers(features: Features, hints: Hints, members: nn.ModuleList) -> Estimate:
    """A batch of them. Each network also sees the picture mirrored, which evens out more of their
    chance errors.
    """
    both = Features(*(torch.cat([one[None], _mirrored(one[None])]) for one in features))
    flags = torch.tensor([hints.flags()] * 2, dtype=torch.float32)
    fields = zip(*(member(both, flags) for member in members), strict=True)
    return Estimate(
        *(
            torch.cat([part for pair in field for part in (pair[:1], _mirrored(pair[1:]))])
            for field in fields
        )
    )


def _geometric_mean(answers: Tensor) -> Tensor:
    return (answers + 1e-12).log().mean(0).exp()


def _is_indoors(answers: Estimate) -> bool:
    """Whatever else a picture looks like, it is no room if much of what is overhead is sky."""
    overhead = answers.things.softmax(1)[:, Thing.SKY, : FINE_ROWS // 3]
    return bool(answers.indoors.mean() > 0 and overhead.mean() < OPEN_SKY)


@torch.no_grad()
def read(linear: np.ndarray, hints: Hints, members: nn.ModuleList | None = None) -> Reading:
    """`linear` is an (H, 2H, 3) float32 picture, in linear values from 0 to 1."""
    kernel = Kernel.BOX if len(linear) >= ROWS else Kernel.BICUBIC
    picture = planes(resample(shrunk(linear, 2 * ROWS), 2 * ROWS, kernel).clip(0, 1)).contiguous()
    features = describe(picture)
    answers = _answers(features, hints, members or networks())
    # Errors are in stops, so amounts of light get a geometric mean.
    totals = flux(luminance(answers.highlights)) + 1e-12
    shapes = (answers.highlights / totals).mean(0)
    return Reading(
        picture=picture,
        features=features,
        curve=_geometric_mean(answers.curve),
        regional=_geometric_mean(answers.regional),
        highlights=shapes * _geometric_mean(totals),
        sun_flux=_geometric_mean(answers.sun_flux),
        sun_places=answers.sun_places.exp().mean(0),
        things=answers.things.softmax(1).mean(0),
        indoors=_is_indoors(answers) if hints.indoors is None else hints.indoors,
    )


def shows_open_sky(linear: np.ndarray) -> bool:
    """Whether the picture alone says that it is no room."""
    reading = read(linear, NO_HINTS)
    overhead = reading.things[Thing.SKY, : FINE_ROWS // 3]
    return not reading.indoors and bool(overhead.mean() > OPEN_SKY / 2)
