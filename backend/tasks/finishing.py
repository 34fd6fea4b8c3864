"""From a picture to an HDRI of the size that was asked for. Generating and enhancing share this."""

import math
from functools import partial

import numpy as np

from panfusion.errors import PanFusionError
from panfusion.finish import upscale
from panfusion.finish.poles import repair_poles
from panfusion.finish.seam import close_seam
from panfusion.hdr.hints import Hints
from panfusion.hdr.recovery import recover_broad, restore_tones
from panfusion.hdr.sun import Disc
from panfusion.imaging.resize import Kernel, resample, resize
from panfusion.models.catalogue import CATALOGUE
from panfusion.painting.interface import Credit, Original
from panfusion.runtime.monitor import Stage

from .context import Context, Painting, check_memory
from .requests import HdriRequest
from .upscaling import UPSCALER, upscale_neurally

POLE_STRENGTH = 0.3
MAX_DETAIL = 4  # times the model's own width


class Finisher:
    """Notes what it does, for the result's header. With no `painting`, it uses no model."""

    def __init__(self, request: HdriRequest, context: Context, painting: Painting | None) -> None:
        self._request = request
        self._context = context
        self._monitor = context.monitor
        self._painting = painting
        self.repaired: list[str] = []
        self.credits: list[Credit] = []
        self._sun: Disc | None = None
        self._resizers: list[str] = []

    def _repaint_poles(self, painting: Painting, views: np.ndarray, mask: np.ndarray) -> np.ndarray:
        masks = np.broadcast_to(mask[..., None], (*views.shape[:3], 1)).astype(np.float32)
        original = Original(views.astype(np.float32), POLE_STRENGTH, masks, are_panoramas=False)
        return painting.painter.repaint(
            original, painting.options, self._monitor, Stage.REPAIRING_POLES
        )

    def _repair_poles(self, radiance: np.ndarray) -> list[str]:
        if self._painting is None or self._request.quality == "draft":
            return repair_poles(radiance)
        view_size = self._painting.painter.native_size().view
        return repair_poles(radiance, partial(self._repaint_poles, self._painting), view_size)

    def recover(
        self, linear: np.ndarray, hints: Hints, *, with_sun: bool = True, keep_tones: bool = False
    ) -> None:
        """In place: mend the seam and the poles, and recover the range.

        The sun waits for the final size.
        """
        if self._request.repair and close_seam(linear):
            self.repaired.append("seam")
        self._monitor.progress(Stage.RECOVERING)
        picture = linear.copy() if keep_tones else None
        sun = recover_broad(linear, hints)  # first, since the poles' blur would dim a lamp overhead
        if picture is not None:
            restore_tones(linear, picture)
        if with_sun:
            self._sun = sun
        if self._request.repair:
            self.repaired += self._repair_poles(linear)

    def _add_detail(self, painting: Painting, radiance: np.ndarray, size: int) -> np.ndarray:
        native = painting.painter.native_size()
        wanted = math.ceil(size / native.multiple) * native.multiple
        width = max(native.width, min(wanted, MAX_DETAIL * native.width))
        if radiance.shape[1] > width and UPSCALER not in self._resizers:
            raise PanFusionError(
                f"this model adds detail up to a width of {width}, and the picture is wider"
            )

        def refine(picture: np.ndarray) -> np.ndarray:
            larger = resample(picture, width, Kernel.BICUBIC).clip(0, 1)
            return painting.painter.refine(
                larger, self._request.detail, painting.options, self._monitor
            )

        return upscale.enlarge(resize(radiance, min(width, radiance.shape[1])), refine)

    def resize(self, radiance: np.ndarray, size: int) -> np.ndarray:
        check_memory(size)
        sharper = upscale_neurally(
            radiance, size, self._request.upscaler, self._context.models.device, self._monitor
        )
        if sharper is not None:
            radiance = sharper
            self._resizers.append(UPSCALER)
            self.credits.append(Credit(CATALOGUE[UPSCALER].licence))
        if self._request.detail and self._painting is not None:
            radiance = self._add_detail(self._painting, radiance, size)
            self._resizers.append("diffusion")
        self._monitor.progress(Stage.RESIZING)
        if radiance.shape[1] != size:
            self._resizers.append("bicubic")
        radiance = resize(radiance, size)
        if self._sun is not None:
            self._sun.add_to(radiance)
        return radiance

    def size_settings(self, size: int) -> dict[str, object]:
        return {
            "size": size,
            "upscaler": "+".join(self._resizers) or "none",
            "detail": self._request.detail,
        }
