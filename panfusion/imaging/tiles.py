"""Runs a network on overlapping tiles that wrap around the panorama."""

from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor


def _feather(size: int, overlap: int) -> Tensor:
    """Weights along a tile's side.

    They start at nearly nothing, since a network is least sure at its edge.
    """
    inward = torch.minimum(torch.arange(size), torch.arange(size).flip(0)) + 0.5
    return (inward / overlap).clamp(max=1) ** 3


def tiled(
    network: Callable[[Tensor], Tensor],
    x: Tensor,
    tile: int,
    overlap: int,
    *,
    align: int = 1,
    on_tile: Callable[[int, int], None] | None = None,
) -> Tensor:
    """`network`, which may change the scale, over (n, C, H, W).

    Tiles start at multiples of `align`.
    """
    height, width = x.shape[-2:]
    rows = min(tile, height)
    columns = min(tile, width)
    tops = np.linspace(0, height - rows, 1 - (rows - height) // (tile - overlap))
    lefts = np.linspace(0, width, -(-width // max(columns - overlap, columns // 2)), endpoint=False)
    corners = list(
        product(*((starts // align * align).astype(int).tolist() for starts in (tops, lefts)))
    )
    for done, (top, left) in enumerate(corners):
        part = network(
            x[..., top : top + rows, (left + torch.arange(columns, device=x.device)) % width]
        ).float()
        scale = part.shape[-2] / rows
        if done == 0:
            total = part.new_zeros(*part.shape[:2], round(height * scale), round(width * scale))
            weights = part.new_zeros(total.shape[-2:])
            down, across = (
                _feather(size, round(overlap * scale)).to(part.device) for size in part.shape[-2:]
            )
            feather = down[:, None] * across
        band = slice(round(top * scale), round((top + rows) * scale))
        places = (
            round(left * scale) + torch.arange(part.shape[-1], device=part.device)
        ) % total.shape[-1]
        total[..., band, :].index_add_(-1, places, part * feather)
        weights[band].index_add_(-1, places, feather)
        if on_tile is not None:
            on_tile(done + 1, len(corners))
    return total.div_(weights)
