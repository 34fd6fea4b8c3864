"""The task 'explore'."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np

from panfusion.errors import DownloadNeededError, PanFusionError
from panfusion.explore import depth, surface
from panfusion.explore.place import Place
from panfusion.explore.steps import GRID, Route, walk
from panfusion.finish.upscale import exposure
from panfusion.hdr.recovery import recover
from panfusion.imaging.color import to_linear, to_srgb
from panfusion.imaging.resize import resample, resize
from panfusion.models import choice, install
from panfusion.models.catalogue import CATALOGUE
from panfusion.painting.interface import Credit, Original
from panfusion.runtime.monitor import Monitor, Stage

from .context import Context, Painting
from .exploration import Exploration
from .provenance import credit_of, provenance
from .requests import MAX_PROMPT, USUAL_EXPLORED, ExploreRequest
from .result import with_light

DEPTH_MODEL = "depth-anything"
FILL_STRENGTH = 0.6
DARK = 0.02  # keeps the ratio of two nearly black pixels near 1
RECORDED = (
    "task",
    "step_length",
    "step_count",
    "directions",
    "camera_height",
    "furniture",
    "outputs",
)


@dataclass(frozen=True)
class Depth:
    nearness: np.ndarray  # one over the distance of each pixel of the grid
    is_estimated: bool  # with the depth model


def _find_depth(
    panorama: np.ndarray, layout: np.ndarray | None, request: ExploreRequest, context: Context
) -> Depth:
    height = min(GRID, len(panorama))
    known = (
        depth.floor(request.camera_height, height)
        if layout is None
        else surface.regrid(1 / layout, height)
    )
    if not known.any():
        raise PanFusionError("the layout holds next to no surface")
    if not request.furniture:
        return Depth(known, is_estimated=False)
    try:
        installed = install.ensure(choice.find(DEPTH_MODEL), context.monitor)
        network = depth.load_network(installed.path, context.models.device)
    except PanFusionError as error:
        remedy = (
            f"the model '{DEPTH_MODEL}' ('panfusion models download {DEPTH_MODEL}', or the "
            "add-on's preferences)"
        )
        if not isinstance(error, DownloadNeededError):
            remedy += f", which failed just now: {error}"
        if layout is None:
            raise PanFusionError(
                f"exploring needs distances: give a layout or a room, or get {remedy}"
            ) from error
        context.monitor.say(
            f"Furniture that the layout lacks lies flat on it. To give it depth, get {remedy}."
        )
        return Depth(depth.with_frames(known), is_estimated=False)
    estimated = depth.estimate(network, panorama, known, context.monitor)
    return Depth(
        estimated if layout is None else depth.furnish(known, estimated), is_estimated=True
    )


def _fill_holes(
    radiance: np.ndarray,
    holes: np.ndarray,
    *,
    painting: Painting,
    strength: float,
    scale: np.float32,
    monitor: Monitor,
) -> np.ndarray:
    """An HDRI with its holes repainted.

    It takes the model's change as a gain, so its range and detail stay.
    """
    native = painting.painter.native_size()
    start = to_srgb(resample((radiance * scale).clip(0, 1), native.width))[None].astype(np.float32)
    # A model cannot place what is narrower than a latent pixel, so there its change counts for
    # less.
    share = resample(holes[..., None].astype(np.float32), native.width // native.latent_pixel)
    mask = (resample(share, native.width)[None] > 0.05).astype(np.float32)
    if not mask.any():
        return radiance

    def repainted(original: Original) -> np.ndarray:
        (picture,) = painting.painter.repaint(
            original, painting.options, monitor, Stage.FILLING_HOLES
        )
        return to_linear(picture) + DARK

    change = repainted(Original(start, strength, mask)) / repainted(Original(start, strength=0))
    width = radiance.shape[1]
    gain = resample(change, width) ** resample(share, width)
    return radiance + np.minimum(radiance, 1 / scale) * (gain - 1)


def explore(request: ExploreRequest, context: Context) -> Exploration:
    layout = context.layout(request.layout)
    image = context.panorama(request.image)
    prompts = {  # by default, those that the panorama was generated from
        "prompt": request.prompt or image.header.get("prompt", "")[:MAX_PROMPT],
        "negative_prompt": request.negative_prompt
        or image.header.get("negative_prompt", "")[:MAX_PROMPT],
    }
    size = request.size or min(max(image.linear.shape[1], 64), USUAL_EXPLORED)
    panorama = resize(image.linear if image.is_hdr else recover(image.linear), size)
    found = _find_depth(panorama, layout, request, context)
    painting = context.start_painting(request.model_copy(update=prompts))

    context.monitor.progress(Stage.BUILDING_SCENE)
    place = Place(panorama, found.nearness)
    route = Route(request.step_length, request.step_count, request.directions)
    strength = request.strength or FILL_STRENGTH
    fill = partial(
        _fill_holes,
        painting=painting,
        strength=strength,
        scale=exposure(panorama),
        monitor=context.monitor,
    )
    sights = list(walk(place, route, fill, context.monitor))

    credits = [credit_of(image), *painting.painter.credits(with_room=False)]
    sources = [] if layout is None else ["layout"]
    if found.is_estimated:
        credits.append(Credit(CATALOGUE[DEPTH_MODEL].licence))
        sources.append(DEPTH_MODEL)
    settings = context.model_settings(painting) | {"layout": layout is not None}
    settings |= {name: getattr(request, name) for name in RECORDED}
    settings |= {"size": size, "depth": "+".join(sources)}
    header = painting.header() | provenance(credits) | {"settings": json.dumps(settings)}
    return Exploration(
        panorama, with_light(place.sky, header), place, sights, request.outputs, context.monitor
    )
