"""Measures how well the starter follows prompts that are unlike its training captions.

    python -m benchmarks.starter [--work runs/starter] [--sheet docs/images/starter.jpg]

A small network that has seen only rendered scenes judges whether a picture shows what its prompt
states. The prompts are in prompts.tsv: sentences unlike any caption, and prompts whose telling
words occur in no caption. Missing scenes are rendered first.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import nn
from tqdm import tqdm

from panfusion import models
from panfusion.training.data import Panoramas
from panfusion.training.examples import Example, find_examples
from panfusion.training.starter import RECIPES
from panfusion.training.synthetic.captions import caption
from panfusion.training.synthetic.dataset import HEIGHT, build_dataset, picture_path, subject_of
from panfusion.training.synthetic.subject import Subject

Classifier = Callable[[torch.Tensor], str]
Facts = dict[str, str | None]

SHEET = (
    "a sunlit loft with white walls; a bedroom with blue walls at night; "
    "a yellow kitchen in the morning; "
    "a red living room at sunset; an office with green walls on a rainy day; "
    "a purple gallery in the evening; "
    "a sunny meadow with a few clouds; a beach at sunset; a foggy forest; a city street at night; "
    "desert dunes at noon; snowy mountains at dusk; a storm over the fields; "
    "a pine forest on a sunny day; "
    "a moonlit desert; a courtyard with orange walls"
).split("; ")


def features(pictures: np.ndarray) -> torch.Tensor:
    """The spread of colour and of contrast in 16 bands of latitude."""
    bands = pictures.astype(np.float32).reshape(len(pictures), 16, -1, 3)[:, :, ::3] / 255
    contrast = np.abs(np.diff(bands, axis=2)).mean((2, 3))[..., None] * 10
    spread = np.concatenate([*np.quantile(bands, [0.1, 0.5, 0.9, 1], axis=2), contrast], -1)
    return torch.from_numpy(spread).float().flatten(1) - 0.5


def train_judge(inputs: torch.Tensor, labels: list[str]) -> tuple[Classifier, float]:
    """A classifier, and its accuracy on the tenth of the renders that it did not learn from."""
    names = sorted(set(labels))
    held = len(labels) // 10
    targets = torch.tensor([names.index(label) for label in labels])
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(inputs.shape[1], 128), nn.GELU(), nn.Linear(128, len(names)))
    optimizer = torch.optim.AdamW(network.parameters(), 3e-3, weight_decay=0.05)
    for _ in range(2000):
        picks = torch.randint(held, len(labels), (128,))
        optimizer.zero_grad()
        noisy = inputs[picks] + 0.02 * torch.randn_like(inputs[picks])
        nn.functional.cross_entropy(network(noisy), targets[picks]).backward()
        optimizer.step()
    accuracy = (network(inputs[:held]).argmax(1) == targets[:held]).float().mean().item()
    return lambda one: names[network(one).argmax()], accuracy


def facts_of(subject: Subject) -> Facts:
    if subject.indoors:
        return {"place": "indoors", "time": subject.time, "walls": subject.walls}
    return {"place": "outdoors", "time": subject.time, "weather": subject.weather}


def train_judges(folder: Path) -> dict[str, Classifier]:
    numbers = range(RECIPES["starter"].scenes)
    build_dataset(folder, numbers)
    rendered = features(
        np.stack([np.asarray(Image.open(picture_path(folder, number))) for number in numbers])
    )
    truths = [facts_of(subject_of(number)) for number in numbers]
    judges = {}
    for fact in ("place", "time", "weather", "walls"):
        labels = [one.get(fact) for one in truths]
        judges[fact], accuracy = train_judge(
            rendered[[bool(one) for one in labels]], [one for one in labels if one]
        )
        print(f"the judge of {fact} is right on {accuracy:.0%} of unseen renders")
    return judges


def unseen(work: Path) -> tuple[Panoramas, list[Facts]]:
    """200 rooms and 50 landscapes that it was not trained on, each with a new caption, and the
    facts that each one's caption states.
    """
    later = range(RECIPES["starter"].scenes, RECIPES["starter"].scenes + 1000)
    rooms, others = (
        [number for number in later if subject_of(number).indoors == indoors]
        for indoors in (True, False)
    )
    numbers = sorted(rooms[:200] + others[:50])
    build_dataset(work / "unseen", numbers)
    known = {
        text
        for one in find_examples(work / "data")
        if isinstance(one, Example)
        for text in one.captions
    }
    examples = []
    stated: list[Facts] = []
    for number, example in zip(numbers, find_examples(work / "unseen"), strict=True):
        assert isinstance(example, Example)
        words = Random(number)
        subject = subject_of(number)
        text, said = next(
            one for one in iter(partial(caption, words, subject), None) if one[0] not in known
        )
        if "room" in said:
            said.add("indoors")
        examples.append(replace(example, captions=(text,)))
        stated.append({fact: value for fact, value in facts_of(subject).items() if value in said})
    return Panoramas.load(list(examples), HEIGHT, work / "unseen"), stated


def attributes(judges: dict[str, Classifier], pictures: np.ndarray, stated: list[Facts]) -> str:
    right = defaultdict(list)
    for picture, facts in zip(features(pictures), stated, strict=True):
        for fact, judge in judges.items():
            if facts.get(fact):
                right[fact].append(judge(picture) == facts[fact])
    every = [one for results in right.values() for one in results]
    return f"{np.mean(every):.1%}: " + ", ".join(
        f"{fact} {sum(results)}/{len(results)}" for fact, results in right.items()
    )


def measure(draw: Callable[..., np.ndarray], work: Path) -> None:
    judges = train_judges(work / "data")
    with Path(__file__).with_name("prompts.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    for wording in dict.fromkeys(row["wording"] for row in rows):
        some = [(seed, row) for seed, row in enumerate(rows) if row["wording"] == wording]
        pictures = np.stack([draw(row["prompt"], seed) for seed, row in some])
        print(f"{wording}: {attributes(judges, pictures, [row for _, row in some])}", flush=True)


def contact_sheet(draw: Callable[..., np.ndarray], path: Path) -> None:
    sheet = Image.new("RGB", (4 * 260, len(SHEET) // 2 * 150), "white")
    for index, prompt in enumerate(tqdm(SHEET, "sheet")):
        x = index % 2 * 520
        y = index // 2 * 150
        ImageDraw.Draw(sheet).text((x + 2, y + 3), prompt, "black", ImageFont.load_default(13))
        for seed in (0, 1):
            sheet.paste(
                Image.fromarray(draw(prompt, 2 * index + seed)), (x + 2 + 258 * seed, y + 20)
            )
    sheet.save(path, quality=92)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--work", type=Path, default=Path("runs/starter"))
    parser.add_argument(
        "--sheet", type=Path, help="draw the contact sheet to this file, and measure nothing"
    )
    args = parser.parse_args()
    pipe = models.load(args.model)
    pipe.set_progress_bar_config(disable=True)

    def draw(prompt: str, seed: int) -> np.ndarray:
        (images,) = pipe(prompt, generator=torch.Generator().manual_seed(seed), return_dict=False)
        return np.asarray(images[0])

    if args.sheet:
        contact_sheet(draw, args.sheet)
    else:
        measure(draw, args.work)


if __name__ == "__main__":
    main()
