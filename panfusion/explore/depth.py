"""Distances from a depth model.

It sees flat views, each with a scale and a shift of its own, which are solved for.
"""

from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from ..errors import PanFusionError
from ..finish.upscale import exposure
from ..imaging import sphere
from ..imaging.color import to_srgb
from ..imaging.resize import resize
from ..imaging.warp import View
from ..runtime.monitor import Monitor, Stage
from .surface import AROUND, closest

SIDE = 518  # pixels of a view, as Depth Anything was trained
VIEWS = [View(yaw, 0, 110, SIDE, SIDE) for yaw in range(0, 360, 60)]
VIEWS += [
    View(yaw, pitch, 110, SIDE, SIDE)
    for pitch, first in ((55, 0), (-55, 60))
    for yaw in range(first, 360, 120)
]
FLOOR = 25  # degrees below the horizon from which most of a panorama is taken to be floor
FRAME = 2  # degrees
FURNITURE = 1.12  # how many times nearer than the layout a thing must seem, to count
HORIZON = 25  # what the model puts this many times farther away than the floor or the walls is sky

# An (s, s, 3) sRGB view to its inverse depth, at any scale and shift.
Network = Callable[[np.ndarray], np.ndarray]


def load_network(folder: Path, device: torch.device) -> Network:
    from transformers import DepthAnythingForDepthEstimation

    try:
        model = (
            DepthAnythingForDepthEstimation.from_pretrained(folder, dtype=torch.float32)
            .to(device)
            .eval()
        )
    except Exception as error:  # transformers and safetensors each have a family of errors
        raise PanFusionError(f"cannot load the depth model in {folder}: {error}") from error

    @torch.no_grad()
    def network(view: np.ndarray) -> np.ndarray:
        # As ImageNet's.
        pixels = torch.from_numpy((view - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225))
        return (
            model(pixels.permute(2, 0, 1)[None].float().to(device)).predicted_depth[0].cpu().numpy()
        )

    return network


def _terms(view: View, predicted: np.ndarray, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What a view's scale and shift each add to the nearness along some rays, and how far to trust
    it there.
    """
    values, outwards = view.project(predicted[..., None], rays)
    slant = rays @ sphere.axes(view.yaw, view.pitch)[0]
    return np.stack([values[..., 0] * slant, slant], -1), (1 - outwards).clip(0)


def _align(predictions: list[np.ndarray], known: np.ndarray) -> np.ndarray:
    """Each view's scale and shift, such that the views agree with each other and with what is
    `known`, or NaN.
    """
    rays = sphere.evenly(3000)
    known = known[sphere.pixels(rays, len(known))]
    count = len(VIEWS)
    terms = np.zeros((count, len(rays), 2 * count))
    trusts = np.zeros((count, len(rays)))
    for index, (view, predicted) in enumerate(zip(VIEWS, predictions, strict=True)):
        (terms[index, :, 2 * index : 2 * index + 2],), (trusts[index],) = _terms(
            view, predicted, rays[None]
        )
    seen = trusts > 0.05
    pairs = list(combinations(range(count), 2))
    anchored = [one & (known > 0) for one in seen]
    agreeing = np.concatenate([(terms[a] - terms[b])[seen[a] & seen[b]] for a, b in pairs])
    matrix = np.concatenate(
        [*(one[mask] for one, mask in zip(terms, anchored, strict=True)), agreeing]
    )
    wanted = np.concatenate([*(known[mask] for mask in anchored), np.zeros(len(agreeing))])
    weights = np.ones(len(wanted))
    level = np.median(known[known > 0])
    for tolerance in np.geomspace(0.3, 0.02, 12):
        solution = np.linalg.lstsq(matrix * weights[:, None], wanted * weights, rcond=None)[0]
        errors = (matrix @ solution - wanted) / (tolerance * level)
        # Furniture stands in front of what is known, never behind it, so it is what seems too near
        # that is let go.
        weights = (1 + errors**2) ** np.where((wanted > 0) & (errors > 0), -1, -0.25)
    return solution.reshape(count, 2)


def _sharpened(near: np.ndarray) -> np.ndarray:
    """A network blurs edges, which would become sheets between a thing and the wall behind it."""
    low, high = (
        kind(near, 5, mode=AROUND) for kind in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    spread = high - low
    is_edge = spread > 0.1 * high + 2 * ndimage.minimum_filter(spread, 15, mode=AROUND)
    return np.where(is_edge, np.where(near > low + spread / 2, high, low), near)


def _predict(network: Network, panorama: np.ndarray, monitor: Monitor) -> list[np.ndarray]:
    picture = resize(panorama, min(panorama.shape[1], 2048))
    picture = to_srgb(picture * exposure(picture))
    predictions = []
    for done, view in enumerate(VIEWS):
        monitor.progress(Stage.ESTIMATING_DEPTH, done, len(VIEWS))
        predicted = network(view.take(picture))
        if not np.isfinite(predicted).all():
            raise PanFusionError("the depth model gave NaN")
        predictions.append(predicted / max(np.abs(predicted).max(), 1e-9))
    return predictions


def estimate(
    network: Network, panorama: np.ndarray, known: np.ndarray, monitor: Monitor
) -> np.ndarray:
    """The nearness of everything, in the scale and at the size of the nearness that is `known`
    where it is above 0.
    """
    predictions = _predict(network, panorama, monitor)
    rays = sphere.directions(len(known)).astype(np.float32)
    total = np.zeros(known.shape)
    weights = np.zeros(known.shape)
    for view, predicted, fit in zip(VIEWS, predictions, _align(predictions, known), strict=True):
        terms, trust = _terms(view, predicted, rays)
        total += terms @ fit * trust**2
        weights += trust**2
    near = _sharpened((total / weights).astype(np.float32))
    # Where the views disagree, the fit shrinks them all.
    near /= max(np.median(near[known > 0] / known[known > 0]), np.float32(1e-3))
    return np.where(near > np.median(known[known > 0]) / HORIZON, near, 0)


def floor(camera_height: float, height: int) -> np.ndarray:
    """The nearness of a level floor, well below the horizon, and 0 elsewhere."""
    down = -sphere.directions(height)[..., 2].astype(np.float32)
    return np.where(down > np.sin(np.radians(FLOOR)), down / camera_height, 0)


def with_frames(layout: np.ndarray) -> np.ndarray:
    """A window has a frame, and a painted one is never just where the layout's is.

    So the wall reaches a little in.
    """
    gaps, sources = closest(layout > 0)
    return np.where(gaps <= FRAME / 180 * len(layout), layout[sources], 0)


def furnish(layout: np.ndarray, estimated: np.ndarray) -> np.ndarray:
    """The layout's nearness, with whatever clearly stands in front of its surfaces."""
    # In an opening, only what is nearer than its frame is in the room.
    walls = layout[closest(layout > 0)[1]]
    # A sofa is plainly nearer at its back, and hardly so at its foot; all of it is kept.
    sure, maybe = (estimated > factor * walls for factor in (FURNITURE, 1 + (FURNITURE - 1) / 3))
    things = ndimage.binary_propagation(ndimage.binary_opening(sure, iterations=2), mask=maybe)
    return np.where(things, estimated, with_frames(layout))
