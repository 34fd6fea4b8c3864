"""Where the views lie on the panorama, as tensors: shared noise and the attention bias (the paper's
section 3.3).
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging import sphere


def _bilinear(places: np.ndarray, height: int, width: int) -> Tensor:
    """The weights with which (..., 2) places read a grid: (..., height, width).

    Off the grid counts as zero.
    """
    column, row = torch.from_numpy(places).float()[..., None].unbind(-2)
    across = (1 - (column - torch.arange(width)).abs()).clamp(min=0)
    down = (1 - (row - torch.arange(height)).abs()).clamp(min=0)
    return down[..., :, None] * across[..., None, :]


def _blur_matrix(size: int, *, wrap: bool = False) -> Tensor:
    """A five-tap Gaussian with σ = 1 along one axis, as a matrix."""
    offsets = torch.arange(-2, 3)
    sources = torch.arange(size)[:, None] + offsets
    sources = sources % size if wrap else sources.clamp(0, size - 1)
    return torch.zeros(size, size).scatter_add(
        1, sources, (-(offsets**2) / 2).softmax(0).expand(size, 5)
    )


def _soften(matches: Tensor, *, wrap: bool) -> Tensor:
    """Blur the last two axes, and spread each query's values over [-1, 1]."""
    height, width = matches.shape[-2:]
    blurred = _blur_matrix(height) @ (matches @ _blur_matrix(width, wrap=wrap).T)
    peak = blurred.amax((-2, -1), keepdim=True)
    return blurred.div_(peak.masked_fill(peak == 0, 1)).mul_(2).sub_(1)


def attention_bias(
    cameras: np.ndarray, size: int, height: int, width: int
) -> tuple[Tensor, Tensor]:
    """The bias for panorama queries (views, H, W, size, size) and for view queries (views, size,
    size, H, W).
    """
    places, seen = sphere.pano_in_views(cameras, size, height, width)
    in_view = _bilinear(places, size, size) * torch.from_numpy(seen)[..., None, None]
    on_pano = _bilinear(sphere.views_on_pano(cameras, size, height, width), height, width)
    swap = (0, 3, 4, 1, 2)
    for_pano = (in_view + on_pano.permute(swap)).clamp_(max=1)
    for_views = (in_view + for_pano).clamp_(max=1).permute(swap)
    return _soften(for_pano, wrap=False), _soften(for_views, wrap=True)


def view_images(images: Tensor, cameras: np.ndarray, size: int) -> Tensor:
    """What (n, views, 2) cameras see of (n, 3, H, W) panoramas: (n * views, 3, size, size)."""
    places = sphere.view_coordinates(cameras.reshape(-1, 2), size) / (np.pi, np.pi / 2)
    grid = torch.from_numpy(places).to(images).view(len(images), -1, size, 2)
    views = F.grid_sample(images, grid, padding_mode="border", align_corners=True)
    return views.unflatten(2, (-1, size)).transpose(1, 2).flatten(0, 1)


@dataclass(frozen=True)
class Link:
    """What projection attention needs at one resolution. A batch of one serves any batch."""

    pano_coordinates: Tensor  # (1, pano pixels, 2), always fp32
    view_coordinates: Tensor  # (batch, view pixels, 2), always fp32
    pano_bias: Tensor  # (batch, 1, pano pixels, view pixels)
    view_bias: Tensor  # (batch, 1, view pixels, pano pixels)


class Rig:
    """A set of cameras, (views, 2), or a set for each sample, (batch, views, 2).

    It keeps the geometry it computes.
    """

    def __init__(self, cameras: np.ndarray) -> None:
        self.count = cameras.shape[-2]
        self.cameras = cameras.reshape(-1, 2)
        self._links: dict[tuple[object, ...], Link] = {}

    def sample(self, pano: Tensor, size: int) -> Tensor:
        """Each view's nearest-neighbour sample of (batch, C, H, W) panoramas: (batch * views, C,
        size, size).
        """
        batch, channels, height, width = pano.shape
        column, row = np.moveaxis(
            np.rint(sphere.views_on_pano(self.cameras, size, height, width)), -1, 0
        )
        index = (
            torch.from_numpy(row * width + column)
            .long()
            .view(-1, 1, self.count * size**2)
            .to(pano.device)
        )
        views = pano.flatten(2).gather(2, index.expand(batch, channels, -1))
        return views.unflatten(2, (self.count, size, size)).transpose(1, 2).flatten(0, 1)

    def link(self, pano: Tensor, views: Tensor) -> Link:
        """The geometry between feature maps of these sizes, on their device and in their type."""
        (height, width) = pano.shape[-2:]
        size = views.shape[-1]
        key = (height, width, size, pano.device, pano.dtype)
        if key not in self._links:
            pixels = height * width
            view_pixels = self.count * size**2
            for_pano, for_views = attention_bias(self.cameras, size, height, width)
            for_pano = for_pano.reshape(-1, self.count, pixels, size**2).transpose(1, 2)
            coordinates = (
                sphere.pano_coordinates(height, width),
                sphere.view_coordinates(self.cameras, size),
            )
            on_pano, in_views = (torch.from_numpy(c).float().to(pano.device) for c in coordinates)
            self._links[key] = Link(
                on_pano.reshape(1, pixels, 2),
                in_views.reshape(-1, view_pixels, 2),
                for_pano.reshape(-1, 1, pixels, view_pixels).to(pano),
                for_views.reshape(-1, 1, view_pixels, pixels).to(pano),
            )
        return self._links[key]


class RigCache:
    """The paper's 20 cameras after each quarter turn.

    Their geometry is kept until the size, device or type changes.
    """

    def __init__(self) -> None:
        self._key: tuple[int, torch.device, torch.dtype] | None = None
        self._rigs: list[Rig] = []

    def get(self, height: int, device: torch.device, dtype: torch.dtype) -> list[Rig]:
        if self._key != (height, device, dtype):
            self._key = (height, device, dtype)
            self._rigs = [Rig(sphere.cameras(turns)) for turns in range(4)]
        return self._rigs
