"""Paints a model's side of an evaluation, and gives the figures as JSON, a table and a contact
sheet.
"""

import io
from dataclasses import asdict, replace

import numpy as np
from PIL import Image, ImageDraw
from tqdm.auto import tqdm

from ..painting.interface import Painter, PaintOptions, Room
from ..runtime.monitor import Monitor
from ..training.data import Panoramas
from .measures import Figure

SHOWN = 12  # on the sheet; these are painted from a second seed too
CAVEAT = (
    "The paper's figures are on Matterport3D's test split, so only a run on that, with no note "
    "beside a figure, is "
    "comparable with them. Fréchet distances grow as the set shrinks: "
    "compare only runs on the same panoramas."
)


def paint(
    painter: Painter, data: Panoramas, options: PaintOptions, count: int | None = None
) -> np.ndarray:
    """An 8-bit picture for each panorama's first caption and its layout, as the model paints it,
    with no repair.

    The seeds count up from that of `options`.
    """
    pictures = []
    for index in tqdm(range(min(count or len(data), len(data))), "painting", mininterval=2):
        own = replace(
            options, prompt=data.captions[index][0], seed=options.seed + index, allow_blank=True
        )
        room = Room(data.layouts[index]) if index in data.layouts else None
        pictures.append(np.rint(painter.paint(own, Monitor(), room) * 255).astype(np.uint8))
    return np.stack(pictures)


def table(figures: list[Figure]) -> str:
    def number(value: float | None) -> str:
        return "" if value is None else f"{value:.3f}"

    rows = [
        f"| {one.name} | {number(one.value)} | {number(one.real)} | {one.better} | {one.note} |"
        for one in figures
    ]
    return "\n".join(
        [
            "| measure | model | real | better | note |",
            "| --- | --- | --- | --- | --- |",
            *rows,
            "",
            CAVEAT,
        ]
    )


def sheet(data: Panoramas, *sets: np.ndarray) -> bytes:
    """For each caption: the real panorama, and the model's from two seeds."""
    sheet = Image.new("RGB", (3 * 388, 212 * len(sets[-1])), "white")
    for row in range(len(sets[-1])):
        ImageDraw.Draw(sheet).text((2, 212 * row + 3), data.captions[row][0][:200], "black")
        for column, pictures in enumerate((data.pixels, *sets)):
            sheet.paste(
                Image.fromarray(np.array(pictures[row])).resize((384, 192)),
                (388 * column + 2, 212 * row + 18),
            )
    stream = io.BytesIO()
    sheet.save(stream, "JPEG", quality=90)
    return stream.getvalue()


def as_json(settings: dict[str, object], figures: list[Figure]) -> dict[str, object]:
    return {
        "format": 1,
        "settings": settings,
        "figures": list(map(asdict, figures)),
        "caveat": CAVEAT,
    }
