"""A folder of captioned panoramas, held in memory."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from .. import sphere
from ..files import decode_layout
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


def view_images(images: Tensor, cameras: np.ndarray, size: int) -> Tensor:
    """What (n, views, 2) cameras see of (n, 3, H, W) panoramas: (n * views, 3, size, size)."""
    places = sphere.view_coordinates(cameras.reshape(-1, 2), size) / (np.pi, np.pi / 2)
    grid = torch.from_numpy(places).to(images).view(len(images), -1, size, 2)
    views = F.grid_sample(images, grid, padding_mode="border", align_corners=True)
    return views.unflatten(2, (-1, size)).transpose(1, 2).flatten(0, 1)
