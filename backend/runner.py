"""Runs a request, from its prompt and files to the finished HDRI."""

import json
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from panfusion.errors import PanFusionError
from panfusion.finish import editing, upscale
from panfusion.finish.poles import repair_poles
from panfusion.finish.seam import close_seam
from panfusion.formats.export import Header, shorten
from panfusion.formats.layouts import decode_layout
from panfusion.formats.pictures import Picture, decode_mask, decode_picture
from panfusion.hdr.network import KNEE
from panfusion.hdr.recovery import Point, add_points, recover, recover_broad
from panfusion.models.catalogue import CATALOGUE
from panfusion.models.store import Lora
from panfusion.monitor import Monitor
from panfusion.resize import Kernel, resample, resize
from panfusion.warp import View

from . import upscaling
from .engine import Engine
from .painter import Painter
from .provenance import Provenance
from .request import FOR_EXPLORING, MAX_PROMPT, Names, Request
from .result import Result, described

if TYPE_CHECKING:
    from .outside import Outdoors

EXPLORED = 4096  # pixels: the widest exploration, unless a size is given
STRENGTHS = {"variation": 0.6, "repaint": 0.9, "photo": 0.75}


def _check_memory(size: int) -> None:
    need, free = 2 * 12 * size * size / 2, psutil.virtual_memory().available
    if need > free:
        raise PanFusionError(f"a width of {size} needs {need / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free")


class _Run:
    """One request on its way. `settings` gathers what was done."""

    def __init__(self, engine: Engine, request: Request, monitor: Monitor, names: Names) -> None:
        self.engine, self.request, self.monitor = engine, request, monitor

        def read(field: str, decode: Any) -> Any:
            data = getattr(request, field)
            return None if data is None else decode(data, names.get(field, f"the {field}"))

        self.layout, self.mask = read("layout", decode_layout), read("mask", decode_mask)
        self.image: Picture | None = read("image", partial(decode_picture, panorama=True))
        self.photo: Picture | None = read("photo", decode_picture)
        if self.image is not None and self.mask is not None:  # it was painted on the picture as that was saved
            self.mask = self.image.tilt.level(self.mask)
        self.provenance = Provenance()
        for picture in filter(None, (self.image, self.photo)):
            self.provenance.add(picture.header.get("licence"), picture.header.get("model"))
        self.painter: Painter | None = None
        self.outdoors: Outdoors | None = None
        self.points: list[Point] = []
        self.settings: dict[str, Any] = {"task": request.task, "repaired": []}
        if self.photo is not None and request.fov is not None:
            self.view = View(request.yaw, request.pitch, request.fov, *self.photo.linear.shape[1::-1])
            self.settings |= {"fov": request.fov, "yaw": request.yaw, "pitch": request.pitch}

    def start_painter(self) -> None:
        """The model may be given other words than the prompt: the room's outside, or that it is a room."""
        # These import transformers, which enhancing does without.
        from panfusion.outside import under_a_roof

        from .outside import outdoors_of

        self.outdoors = outdoors_of(self.request)
        prompt = self.request.prompt
        if self.outdoors is not None:
            prompt = self.outdoors.outside.sentence
        elif self.layout is not None and np.isfinite(self.layout[0]).all():
            prompt = under_a_roof(prompt)
        self.painter = Painter(self.engine, self.request.model_copy(update={"prompt": prompt}), self.monitor)

    def prompt_header(self) -> Header:
        if self.outdoors is None or self.request.outside is None:
            return {"prompt": self.request.prompt}
        return {"prompt": self.outdoors.outside.sentence, "outside": self.outdoors.record()}

    def _finished(self, linear: np.ndarray) -> np.ndarray:
        """A picture with its seam and poles mended, and its range but for the point sources."""
        repaired = self.settings["repaired"]
        if self.request.repair and close_seam(linear):
            repaired.append("seam")
        self.monitor.progress("Recovering the light")
        self.points = recover_broad(linear)  # first, since the poles' blur would dim a lamp overhead
        if self.request.repair:
            repaired += (self.painter.repair_poles if self.painter else repair_poles)(linear)
        return linear

    def _painted(self, painter: Painter, scale: np.float32) -> np.ndarray:
        start, mask, edit = None, None, None
        if self.image is not None:
            start = resize((self.image.linear * scale).clip(0, 1), painter.width).clip(0, 1)
            mask = None if self.mask is None else resample(self.mask, painter.width, Kernel.BOX) * 4
            edit = "variation" if mask is None else "repaint"
        elif self.photo is not None:
            (start, mask), edit = editing.surround(self.photo.linear.clip(0, 1), self.view, painter.width), "photo"
        strength = self.request.strength or STRENGTHS.get(edit or "", 1)
        self.settings |= {"edit": edit, "strength": strength} if edit else {}
        linear = painter.panorama(self.layout, start, mask, strength)
        if start is not None and mask is not None:
            linear = editing.harmonise(linear, start, mask, far=0.6 if edit == "photo" else 0)
        if self.photo is not None:  # so that the light is judged with the photograph's own lamps in view
            editing.paste(linear, self.photo.linear.clip(0, 1), self.view)
        if self.outdoors is None:
            return self._finished(linear)
        radiance = self._finished(self.outdoors.aim(linear))
        self.points.clear()  # the sun is known, and need not be guessed
        return radiance

    def _sized(self, radiance: np.ndarray, size: int) -> np.ndarray:
        request, methods = self.request, []
        _check_memory(size)
        if (sharp := upscaling.sharpened(radiance, size, request.upscaler, self.engine, self.monitor)) is not None:
            radiance, methods = sharp, [upscaling.UPSCALER]
            self.provenance.add(CATALOGUE[upscaling.UPSCALER].licence)
        if request.detail and self.painter is not None:
            width = self.painter.detail_width(size)
            if radiance.shape[1] > width and self.request.task == "enhance" and sharp is None:
                raise PanFusionError(f"this model adds detail up to a width of {width}, and the picture is wider")
            smaller = resize(radiance, min(width, radiance.shape[1]))
            radiance = upscale.enlarge(smaller, partial(self.painter.add_detail, width=width))
            methods.append("diffusion")
        self.monitor.progress("Resizing")
        methods += ["bicubic"] * (radiance.shape[1] != size)
        self.settings |= {"size": size, "upscaler": "+".join(methods) or "none", "detail": request.detail}
        return add_points(resize(radiance, size), self.points)

    def _with_photo(self, radiance: np.ndarray, photo: Picture) -> None:
        """The photograph at full sharpness. Where it is clipped, the recovered light stays."""
        above = None if photo.is_hdr else (radiance - 1).clip(0)
        if above is not None:
            radiance -= above
        editing.paste(radiance, photo.linear, self.view)
        if above is not None:
            radiance += above * (radiance.max(-1, keepdims=True) > KNEE)

    def radiance(self) -> np.ndarray:
        request, image = self.request, self.image
        own = image.linear.shape[1] if image else max(1024, self.painter.width if self.painter else 0)
        size = request.size or own
        if request.task == "enhance":
            assert image is not None
            radiance = self._sized(image.linear if image.is_hdr else self._finished(image.linear), size)
            return radiance if image.is_hdr and radiance is image.linear else shorten(radiance)
        assert self.painter is not None
        scale = upscale.exposure(image.linear) if image and image.is_hdr else np.float32(1)
        radiance = self._sized(self._painted(self.painter, scale), size)
        if scale != 1:
            radiance /= scale
        if self.photo is not None:
            self._with_photo(radiance, self.photo)
        shorten(radiance)  # before the kept pixels go in, so that those stay exact
        if image is not None and self.mask is not None:
            kept = resize(image.linear if image.is_hdr else recover(image.linear), size)
            editing.blend(kept, radiance, self.mask)
        if self.outdoors is not None:
            self.outdoors.set_sun(radiance)
        return radiance


class Runner:
    """Loads a model when a request needs one, and keeps it. `model` is for the requests that name none."""

    def __init__(
        self, model: str | None = None, device: str = "auto", loras: tuple[Lora, ...] = (), compiles: bool = False
    ) -> None:
        self.model, self.engine = model, Engine(device, loras, compiles)

    def run(self, request: Request, monitor: Monitor | None = None, names: Names | None = None) -> Result:
        monitor = monitor or Monitor()
        monitor.may_download = request.download
        _check_memory(request.size or 0)
        run = _Run(self.engine, request, monitor, names or {})
        # What is made of a result of ours keeps its prompt.
        header = dict(run.image.header) if run.image and request.task != "generate" else {}
        if request.task == "explore":
            return self._explore(run, header)
        if request.prompt:
            self.engine.use(request.model or self.model, monitor, layout=run.layout is not None)
            self.engine.credit(run.provenance, layout=run.layout is not None)
            run.start_painter()
        radiance = run.radiance()
        if run.painter is not None:
            run.settings = run.painter.settings | run.settings
            header |= run.painter.header | run.prompt_header()
        header |= run.provenance.header()
        return Result(radiance, described(radiance, header | {"settings": json.dumps(run.settings)}))

    def _explore(self, run: _Run, header: Header) -> Result:
        from . import exploring

        assert run.image is not None
        prompts = {name: getattr(run.request, name) or header.get(name, "") for name in ("prompt", "negative_prompt")}
        request = run.request.model_copy(update={name: text[:MAX_PROMPT] for name, text in prompts.items()})
        size = request.size or min(max(run.image.linear.shape[1], 64), EXPLORED)
        panorama = resize(run.image.linear if run.image.is_hdr else recover(run.image.linear), size)
        near, source = exploring.nearness(panorama, run.layout, request, self.engine, run.monitor)
        self.engine.use(request.model or self.model, run.monitor)
        painter = Painter(self.engine, request, run.monitor)
        settings = (
            painter.settings | request.model_dump(include={"task", *FOR_EXPLORING}) | {"size": size, "depth": source}
        )
        self.engine.credit(run.provenance, layout=False)
        if exploring.DEPTH_MODEL in source:
            run.provenance.add(CATALOGUE[exploring.DEPTH_MODEL].licence)
        header = painter.header | run.provenance.header() | {"settings": json.dumps(settings)}
        return exploring.explore(panorama, near, painter, header, request, run.monitor)
