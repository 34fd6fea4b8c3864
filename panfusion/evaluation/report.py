"""Paints a model's side of an evaluation, and gives the figures as JSON, a table and a contact sheet."""

import io
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from tqdm.auto import tqdm

from ..training.data import Panoramas
from .measures import Figure

SHOWN = 12  # on the sheet; these are painted from a second seed too
CAVEAT = (
    "The paper's figures are on Matterport3D's test split, so only a run on that, with no note beside a figure, is "
    "comparable with them. Fréchet distances grow as the set shrinks: compare only runs on the same panoramas."
)


def paint(pipe: Any, data: Panoramas, seed: int, count: int | None = None, **options: Any) -> np.ndarray:
    """A picture for each panorama's first caption and its layout, as the model paints it, with no repair."""
    pictures = []
    for index in tqdm(range(min(count or len(data), len(data))), "painting", mininterval=2):
        generator = torch.Generator().manual_seed(seed + index)
        made = pipe(data.captions[index][0], layout=data.layouts.get(index), generator=generator, **options)
        pictures.append(np.asarray(made.images[0]))
    return np.stack(pictures)


def table(figures: list[Figure]) -> str:
    def number(value: float | None) -> str:
        return "" if value is None else f"{value:.3f}"

    rows = [f"| {one.name} | {number(one.value)} | {number(one.real)} | {one.better} | {one.note} |" for one in figures]
    return "\n".join(
        ["| measure | model | real | better | note |", "| --- | --- | --- | --- | --- |", *rows, "", CAVEAT]
    )


def sheet(data: Panoramas, *sets: np.ndarray) -> bytes:
    """For each caption: the real panorama, and the model's from two seeds."""
    sheet = Image.new("RGB", (3 * 388, 212 * len(sets[-1])), "white")
    for row in range(len(sets[-1])):
        ImageDraw.Draw(sheet).text((2, 212 * row + 3), data.captions[row][0][:200], "black")
        for column, pictures in enumerate((data.pixels, *sets)):
            sheet.paste(Image.fromarray(np.array(pictures[row])).resize((384, 192)), (388 * column + 2, 212 * row + 18))
    sheet.save(stream := io.BytesIO(), "JPEG", quality=90)
    return stream.getvalue()


def as_json(settings: dict[str, Any], figures: list[Figure]) -> dict[str, object]:
    return {"format": 1, "settings": settings, "figures": list(map(asdict, figures)), "caveat": CAVEAT}
