"""Trains the range networks.

One network first learns from sketches alone. Each member starts from it, is kept from a quarter of
the real places, and is measured on those.
"""

import copy
import multiprocessing
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm.auto import tqdm

from ...errors import PanFusionError
from ...hdr.features import CELL_ROWS
from ...hdr.network import MEMBERS, RangeNetwork
from ...runtime.files import atomic
from ..loop import Budget, fit
from .examples import Example, photograph
from .landscapes import landscape
from .loss import range_losses
from .photographs import real_scene, vary
from .rooms import room
from .scene import Rng, Scene
from .sketching import detail

REAL_SHARE = 0.4  # of a member's examples
HINTED_SHARE = 0.3  # of the examples keep their hints, and then each hint with this probability:
HINT_KEPT = 0.75

Shard = list[Tensor]  # the tensors of some examples, stacked


@dataclass(frozen=True)
class RangeRecipe:
    shard: int  # scenes to a file
    sketch_shards: int
    real_shards: int  # for each group of places
    shared: Budget
    member: Budget


RANGE = RangeRecipe(500, 54, 4, Budget(11000, 16, 2e-3), Budget(1400, 16, 1e-3))


def place_of(name: str) -> str:
    """HDRIs of one place are named alike: they differ in a number, or from a number on."""
    return re.sub(r"(_puresky|_\d.*)$", "", name)


def groups(names: list[str]) -> list[int]:
    """The group of each HDRI. Those of one place stay together."""
    distinct = sorted(set(map(place_of, names)))
    if len(distinct) < MEMBERS:
        raise PanFusionError(
            f"training needs HDRIs of at least {MEMBERS} places, and there are {len(distinct)}"
        )
    order = np.random.default_rng(0).permutation(len(distinct))
    return [int(order[distinct.index(place_of(name))]) % MEMBERS for name in names]


def _sketches(real: list[Scene], rng: Rng) -> Iterator[Scene]:
    inside = [detail(one.radiance) for one in real if one.hints.indoors is not False]
    outside = [detail(one.radiance) for one in real if one.hints.indoors is not True]
    while True:
        yield (
            room(rng, inside or outside)
            if rng.random() < 0.5
            else landscape(rng, outside or inside)
        )


def _variations(real: list[Scene], rng: Rng) -> Iterator[Scene]:
    while True:
        yield vary(real, rng)


def _write_shard(path: Path, real: list[Scene], count: int) -> None:
    """The file's name says whether it holds sketches, and seeds it."""
    torch.set_num_threads(1)
    rng = np.random.default_rng(list(path.stem.encode()))
    scenes = (_sketches if path.stem.startswith("sketch") else _variations)(real, rng)
    examples = [
        [one.bfloat16() for one in photograph(scene, rng).tensors()]
        for scene in islice(scenes, count)
    ]
    with atomic(path) as partial:
        torch.save([torch.stack(column) for column in zip(*examples, strict=True)], partial)


def make_shards(sources: dict[Path, list[Scene]], count: int) -> dict[Path, Shard]:
    """Write the files that are missing, on every core, and map them all into memory."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        jobs = [
            pool.submit(_write_shard, path, real, count)
            for path, real in sources.items()
            if not path.exists()
        ]
        for job in tqdm(jobs, "examples", unit="file"):
            job.result()
    return {path: torch.load(path, weights_only=True, mmap=True) for path in sources}


def draw(shards: list[Shard], rng: Rng) -> Example:
    """A batch of one example from each of these, all turned and mirrored alike."""
    rows = rng.integers(len(shards[0][0]), size=len(shards))
    turn = rng.integers(2 * CELL_ROWS)
    is_mirrored = rng.random() < 0.5
    tensors = []
    for column in zip(*shards, strict=True):
        batch = torch.stack([one[row] for one, row in zip(column, rows, strict=True)])
        if batch.ndim > 2:
            batch = batch.roll(int(turn * batch.shape[-1] // (2 * CELL_ROWS)), -1)
            batch = batch.flip(-1) if is_mirrored else batch
        tensors.append(batch.float())
    example = Example.from_tensors(tensors)
    is_hinted = rng.random((len(shards), 1)) < HINTED_SHARE
    example.hints.mul_(torch.from_numpy(is_hinted & (rng.random(example.hints.shape) < HINT_KEPT)))
    return example


def teach(
    network: RangeNetwork, sketches: list[Shard], real: list[Shard], budget: Budget, path: Path
) -> None:
    device = next(network.parameters()).device
    real_count = round(REAL_SHARE * budget.batch) if real else 0
    seed = list(path.stem.encode())

    def loss(rng: Rng) -> Tensor:
        rng = np.random.default_rng([*seed, rng.integers(2**32)])
        shards = [sketches[rng.integers(len(sketches))] for _ in range(budget.batch - real_count)]
        shards += [real[rng.integers(len(real))] for _ in range(real_count)]
        example = Example.from_tensors([one.to(device) for one in draw(shards, rng).tensors()])
        estimate = network(example.features, example.hints)
        with torch.autocast(device.type, enabled=False):
            return torch.stack(list(range_losses(estimate, example).values())).sum()

    fit(network, loss, budget, path)


def train_range(
    hdris: dict[str, np.ndarray],
    recipe: RangeRecipe,
    work: Path,
    output: Path,
    device: torch.device,
) -> None:
    """Train on HDRIs, given by name. All progress is kept in `work`, so the same call resumes."""
    group_of = dict(zip(hdris, groups(list(hdris)), strict=True))
    scenes = {name: real_scene(name, radiance) for name, radiance in hdris.items()}

    sources = {
        work / f"sketches-{index}.pt": list(scenes.values())
        for index in range(recipe.sketch_shards)
    }
    for group, index in product(range(MEMBERS), range(recipe.real_shards)):
        own = [scene for name, scene in scenes.items() if group_of[name] == group]
        sources[work / f"real{group}-{index}.pt"] = own
    shards = make_shards(sources, recipe.shard)

    def named(start: str) -> list[Shard]:
        return [shard for path, shard in shards.items() if path.name.startswith(start)]

    sketches = named("sketches")
    torch.manual_seed(0)
    shared = RangeNetwork().to(device)
    teach(shared, sketches, [], recipe.shared, work / "shared.pt")
    members = [copy.deepcopy(shared) for _ in range(MEMBERS)]
    for index, member in enumerate(members):
        seen = [
            shard for group in range(MEMBERS) if group != index for shard in named(f"real{group}")
        ]
        teach(member, sketches, seen, recipe.member, work / f"member{index}.pt")
    state = nn.ModuleList(members).state_dict()
    weights = {key: value.half().cpu().contiguous() for key, value in state.items()}
    with atomic(output) as partial:
        save_file(weights, partial)
