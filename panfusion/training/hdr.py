"""Trains the range networks.

Each of them is kept from a quarter of the places, and is measured on those.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm.auto import trange

from ..errors import PanFusionError
from ..hdr.measure import exposed
from ..hdr.network import CELL_ROWS, FEATURES, MEMBERS, ROWS, Excess, RangeNetwork, luminance
from ..imaging import sphere
from ..imaging.resize import resize
from ..runtime.files import atomic
from .clipping import photograph, vary
from .loop import Budget, fit
from .sketches import detail, sketch

REAL_SHARE = 0.22  # of the examples; the rest are sketches

_AREAS = torch.from_numpy(sphere.solid_angles(CELL_ROWS)).float()
_COSINES = (
    torch.from_numpy(sphere.directions(CELL_ROWS // 2).reshape(-1, 3) @ sphere.evenly(64).T)
    .float()
    .clamp(min=0)
)


@dataclass(frozen=True)
class RangeRecipe:
    examples: int  # for each group of places
    budget: Budget


RANGE = RangeRecipe(4500, Budget(7500, 12, 4e-3))


def groups(names: list[str]) -> list[int]:
    """The group of each HDRI.

    Names that differ only in a last number are one place, and stay together.
    """
    places = [re.sub(r"_\d+$", "", name) for name in names]
    distinct = sorted(set(places))
    if len(distinct) < MEMBERS:
        raise PanFusionError(
            f"training needs HDRIs of at least {MEMBERS} places, and there are {len(distinct)}"
        )
    order = np.random.default_rng(0).permutation(len(distinct))
    return [int(order[distinct.index(place)]) % MEMBERS for place in places]


def range_loss(excess: Excess, linear: Tensor, broad: Tensor, point: Tensor) -> Tensor:
    """Mostly the lighting error.

    The rest keeps colours true, puts light where it belongs, and tells points apart.
    """
    areas = _AREAS.to(linear)

    def flux(radiance: Tensor) -> Tensor:
        return (radiance * areas).sum((2, 3), keepdim=True)

    def irradiance(radiance: Tensor) -> Tensor:
        return (F.avg_pool2d(radiance * areas, 2).flatten(2) @ _COSINES.to(radiance))[..., None]

    def stops(got: Tensor, want: Tensor) -> Tensor:
        return F.smooth_l1_loss(got.log2(), want.log2(), reduction="none", beta=0.1)

    got = linear + excess.broad
    want = linear + broad
    lights = irradiance(got + excess.point), irradiance(want + point)
    lighting = stops(*map(luminance, lights)).mean()
    colour = stops(*(light / light.mean(1, keepdim=True) for light in lights)).mean()
    cells = (flux(stops(got + 0.2, want + 0.2)) / (flux((excess.broad > 0).float()) + 0.1)).mean()
    rest = flux(luminance(want))
    got = luminance(excess.point)
    want = luminance(point)
    amount = stops(flux(got) + 0.1 * rest, flux(want) + 0.1 * rest).mean()
    shares = (got * areas / (flux(got) + 1e-9) + 1e-6).log()
    place = -(flux(want * shares) / (flux(want) + rest)).mean()
    return lighting + 0.5 * colour + 0.6 * cells + 0.2 * amount + 0.1 * place


def make_examples(hdris: list[np.ndarray], count: int, path: Path, seed: int) -> Tensor:
    """Examples from one group of places, kept in a file and mapped from it."""
    if not path.exists():
        hdris = [exposed(resize(radiance, 2 * ROWS)) for radiance in hdris]
        details = [detail(radiance) for radiance in hdris]
        rng = np.random.default_rng(seed)
        examples = torch.empty(count, FEATURES + 6, CELL_ROWS, 2 * CELL_ROWS, dtype=torch.bfloat16)
        for index in trange(count, desc=path.stem, mininterval=2):
            radiance = (
                vary(hdris, rng) if rng.random() < REAL_SHARE else exposed(sketch(rng, details))
            )
            examples[index] = photograph(radiance, rng)
        with atomic(path) as partial:
            torch.save(examples, partial)
    return torch.load(path, weights_only=True, mmap=True)


def train_member(
    member: int, examples: list[Tensor], budget: Budget, work: Path, device: torch.device
) -> RangeNetwork:
    torch.manual_seed(member)
    network = RangeNetwork().to(device)
    seen = examples[:member] + examples[member + 1 :]

    def loss(rng: np.random.Generator) -> Tensor:
        rng = rng.spawn(MEMBERS)[member]
        rows = rng.integers((len(seen), len(seen[0])), size=(budget.batch, 2))
        batch = torch.stack([seen[group][index] for group, index in rows]).to(device, torch.float32)
        batch = batch.roll(int(rng.integers(batch.shape[-1])), -1)
        if rng.integers(2):
            batch = batch.flip(-1)
        features, broad, point = batch.split([FEATURES, 3, 3], 1)
        excess = network(features)
        with torch.autocast(device.type, enabled=False):
            return range_loss(excess, features[:, :3], broad, point)

    fit(network, loss, budget, work / f"range{member}.pt")
    return network


def train_range(
    hdris: dict[str, np.ndarray],
    recipe: RangeRecipe,
    work: Path,
    output: Path,
    device: torch.device,
) -> None:
    """Train on HDRIs, given by name. All progress is kept in `work`, so the same call resumes."""
    placed = list(zip(hdris.values(), groups(list(hdris)), strict=True))
    examples = []
    for member in range(MEMBERS):
        own = [radiance for radiance, group in placed if group == member]
        examples.append(make_examples(own, recipe.examples, work / f"examples{member}.pt", member))
    networks = nn.ModuleList(
        train_member(member, examples, recipe.budget, work, device) for member in range(MEMBERS)
    )
    with atomic(output) as partial:
        save_file(
            {key: value.half().cpu().contiguous() for key, value in networks.state_dict().items()},
            partial,
        )
