"""A folder of captioned panoramas, held in memory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..formats.layouts import decode_layout
from ..layout import condition


@dataclass(frozen=True)
class Panoramas:
    pixels: Tensor  # (count, H, 2H, 3) uint8
    captions: list[list[str]]
    layouts: dict[int, Tensor]  # (H, 2H), as the ControlNet takes them

    @classmethod
    def load(cls, folder: Path) -> "Panoramas":
        rows = [json.loads(line) for line in (folder / "metadata.jsonl").read_text("utf-8").splitlines()]
        pixels = np.stack([np.asarray(Image.open(folder / row["file_name"]).convert("RGB")) for row in rows])
        layouts = {
            index: torch.from_numpy(condition(decode_layout((folder / name).read_bytes(), name), pixels.shape[1]))
            for index, row in enumerate(rows)
            if (name := row["layout_file_name"])
        }
        return cls(torch.from_numpy(pixels), [row["text"] for row in rows], layouts)

    def __len__(self) -> int:
        return len(self.pixels)

    def images(self, indices: np.ndarray) -> Tensor:
        """(n, 3, H, 2H) pictures in [-1, 1]."""
        return as_images(self.pixels[indices])


def as_images(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1
