"""Measures whether the starter follows prompts and layouts, and draws a contact sheet.

    python benchmarks/starter.py [--data runs/starter/data] [--sheet docs/images/starter.jpg]

Prompts come from prompts.tsv: sentences unlike any caption, and prompts whose telling words occur in no caption.
A small network that has seen only rendered scenes judges the pictures. Missing scenes are rendered first.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from outline import ceiling_offsets, outline_contrast, wall_mask
from panfusion_backend.runner import Runner
from PIL import Image, ImageDraw, ImageFont
from torch import nn
from tqdm import tqdm

from panfusion.scenes.dataset import HEIGHT, build_dataset, picture_path, subject_of
from panfusion.scenes.plan import distance_map, random_plan
from panfusion.training.starter import RECIPES

SHEET = (
    "a sunlit loft with white walls; a bedroom with blue walls at night; a yellow kitchen in the morning; "
    "a red living room at sunset; an office with green walls on a rainy day; a purple gallery in the evening; "
    "a sunny meadow with a few clouds; a beach at sunset; a foggy forest; a city street at night; "
    "desert dunes at noon; snowy mountains at dusk; a storm over the fields; a pine forest on a sunny day; "
    "a moonlit desert; a courtyard with orange walls"
).split("; ")


def features(pictures: np.ndarray) -> torch.Tensor:
    """The spread of colour and of contrast in 16 bands of latitude."""
    bands = pictures.astype(np.float32).reshape(len(pictures), 16, -1, 3)[:, :, ::3] / 255
    contrast = np.abs(np.diff(bands, axis=2)).mean((2, 3))[..., None] * 10
    spread = np.concatenate([*np.quantile(bands, [0.1, 0.5, 0.9, 1], axis=2), contrast], -1)
    return torch.from_numpy(spread).float().flatten(1) - 0.5


def train_judge(inputs: torch.Tensor, labels: list[str]) -> tuple[Callable[[torch.Tensor], str], float]:
    """A classifier, and its accuracy on the tenth of the renders that it did not learn from."""
    names, held = sorted(set(labels)), len(labels) // 10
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


def measure_prompts(draw: Callable[..., np.ndarray], data: Path) -> None:
    build_dataset(data, count := RECIPES["starter"].scenes)
    subjects = [subject_of(number) for number in range(count)]
    rendered = features(np.stack([np.asarray(Image.open(picture_path(data, number))) for number in range(count)]))
    truths: dict[str, list[Any]] = {
        "place": ["indoors" if one.indoors else "outdoors" for one in subjects],
        "time": [one.time for one in subjects],
        "weather": [None if one.indoors else one.weather for one in subjects],
        "walls": [one.walls if one.indoors else None for one in subjects],
    }
    with Path(__file__).with_name("prompts.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    pictures = features(np.stack([draw(row["prompt"], seed) for seed, row in enumerate(tqdm(rows, "prompts"))]))
    for fact, labels in truths.items():
        judge, accuracy = train_judge(rendered[[bool(one) for one in labels]], [one for one in labels if one])
        results = defaultdict(list)
        for row, picture in zip(rows, pictures, strict=True):
            if row[fact]:
                results[row["wording"]].append(judge(picture) == row[fact])
        scores = ", ".join(f"{wording} {sum(right)}/{len(right)}" for wording, right in results.items())
        print(f"{fact:8} {scores} (the judge is right on {accuracy:.0%} of unseen renders)")


def measure_layouts(draw: Callable[..., np.ndarray], count: int = 20) -> None:
    """Compares the edges in pictures of unseen rooms with the outline of each of those rooms."""
    pictures, walls = [], []
    for seed in tqdm(range(count), "layouts"):
        plan = random_plan(np.random.default_rng([seed, 99]), 1, glazed=0)
        layout = distance_map(plan, HEIGHT, ceiling=True, holes=False)
        walls.append(wall_mask(layout, -plan.eye, plan.height - plan.eye))
        pictures.append(draw("a living room with blue walls", seed, layout=layout))
    fits = np.array([[outline_contrast(picture, wall) for wall in walls] for picture in pictures])
    best = (fits.argmax(1) == np.arange(count)).sum()
    near = np.mean([ceiling_offsets(*pair) <= 2 for pair in zip(pictures, walls, strict=True)])
    print(f"layout   own room fits best in {best}/{count}; the ceiling line is within 2 rows in {near:.0%} of columns")


def contact_sheet(draw: Callable[..., np.ndarray], path: Path) -> None:
    sheet = Image.new("RGB", (4 * 260, len(SHEET) // 2 * 150), "white")
    for index, prompt in enumerate(tqdm(SHEET, "sheet")):
        x, y = index % 2 * 520, index // 2 * 150
        ImageDraw.Draw(sheet).text((x + 2, y + 3), prompt, "black", ImageFont.load_default(13))
        for seed in (0, 1):
            sheet.paste(Image.fromarray(draw(prompt, 2 * index + seed)), (x + 2 + 258 * seed, y + 20))
    sheet.save(path, quality=92)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="starter")
    parser.add_argument("--data", type=Path, default=Path("runs/starter/data"))
    parser.add_argument("--sheet", type=Path, help="draw the contact sheet to this file, and measure nothing")
    args = parser.parse_args()
    pipe = Runner(args.model).pipeline

    def draw(prompt: str, seed: int, **options: Any) -> np.ndarray:
        return np.asarray(pipe(prompt, generator=torch.Generator().manual_seed(seed), **options).images[0])

    if args.sheet:
        contact_sheet(draw, args.sheet)
    else:
        measure_prompts(draw, args.data)
        measure_layouts(draw)


if __name__ == "__main__":
    main()
