"""Makes the windows of a daylit room its main light.

Models, and property photographers, show the view through a window as well exposed as the room. It
was really several stops brighter, and lit the room.
"""

import numpy as np
import torch
from scipy.ndimage import uniform_filter
from torch import Tensor

from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.resize import Kernel, resample
from .features import FINE_ROWS, ROWS, pooled
from .gains import Enlarged, bands, limit
from .hints import Hints
from .levels import luminance
from .network import Thing
from .reading import Reading, planes

# The least share of the light that windows get. The more is known, the nearer it is to the usual.
SHARE_UNTOLD = 0.25
SHARE_BY_DAY = 0.36
USUAL_SHARE = 0.5
MOST_GAIN = 16.0
WHITENING = 0.75  # of the added light: daylight is far less blue, or green, than a painted view
# By day, what is further below the horizon than these degrees only reflects the windows' light,
FLOOR = 15.0
PATCH = 10.0  # and so has at most this many times the mean radiance
# What a layout adds to the logit that there is a window: in an opening, and elsewhere.
IN_OPENING = 3.0
ELSEWHERE = -2.5
BOX = 9  # pixels at half of ROWS, or 13°: the guided filter's window
FLATNESS = 1e-3  # the variance of colour under which the filter sees no edge


def _chances(reading: Reading, openings: np.ndarray | None) -> Tensor:
    """That each place shows the outside: (1, FINE_ROWS, 2 * FINE_ROWS)."""
    chances = reading.things[[Thing.WINDOW, Thing.SKY]].sum(0, keepdim=True)
    if openings is None or not openings.any():
        return chances
    is_open = resample(openings[..., None].astype(np.float32), 2 * FINE_ROWS, Kernel.BOX)
    return (chances.logit(1e-4) + ELSEWHERE + (IN_OPENING - ELSEWHERE) * planes(is_open)).sigmoid()


def _guided(chances: Tensor, guide: Tensor) -> Tensor:
    """The four planes with which a colour gives the chance near each place.

    This is He, Sun and Tang's guided filter. It lays a coarse mask along the picture's own edges.
    """

    def mean(maps: Tensor) -> Tensor:
        modes = ("nearest", "wrap")
        return torch.from_numpy(uniform_filter(maps.numpy(), BOX, mode=modes, axes=(-2, -1)))

    colours = mean(guide)
    variances = mean(guide * guide[:, None]) - colours * colours[:, None]
    covariances = mean(guide * chances) - colours * mean(chances)
    matrices = variances.permute(2, 3, 0, 1) + FLATNESS * torch.eye(3)
    slopes = torch.linalg.solve(matrices, covariances.permute(1, 2, 0)).permute(2, 0, 1)
    offsets = mean(chances) - (slopes * colours).sum(0)
    return mean(torch.cat([slopes, offsets]))


def _smoothstep(values: Tensor, low: float, high: float) -> Tensor:
    share = ((values - low) / (high - low)).clamp_(0, 1)
    return share.square() * (3 - 2 * share)


def _guide(radiance: Tensor) -> Tensor:
    return (radiance / (1 + radiance)).sqrt_()


def _mask(radiance: Tensor, coefficients: Tensor) -> Tensor:
    """Window bars and dark foliage stay as they are."""
    chances = (coefficients[:3] * _guide(radiance)).sum(0, keepdim=True) + coefficients[3:]
    return _smoothstep(chances, 0.3, 0.65) * _smoothstep(luminance(radiance), 0.1, 0.5)


def brighten_windows(
    radiance: np.ndarray, small: np.ndarray, reading: Reading, hints: Hints
) -> None:
    """In place. `small` is the same radiance with ROWS rows."""
    if hints.time in ("dusk", "night"):
        return
    is_told_day = hints.time is not None or hints.weather is not None
    if is_told_day:
        is_above_floor = sphere.directions(FINE_ROWS)[..., 2] > -np.sin(np.radians(FLOOR))
        ceiling = max(1, PATCH * float(sphere.flux(small) @ LUMA) / (4 * np.pi))
        for one in (radiance, small):
            limit(one, ceiling, spared=torch.from_numpy(is_above_floor)[None].float())
    pixels = planes(small)
    chances = Enlarged(_chances(reading, hints.openings), ROWS // 2)[:]
    coefficients = _guided(chances, pooled(_guide(pixels), 2))
    mask = _mask(pixels, Enlarged(coefficients, ROWS)[:]).permute(1, 2, 0).numpy()
    windows = float(sphere.flux(small * mask) @ LUMA)
    rest = float(sphere.flux(small) @ LUMA) - windows
    share = SHARE_BY_DAY if is_told_day else SHARE_UNTOLD
    has_openings = hints.openings is not None and hints.openings.any()
    if hints.is_painted or (is_told_day and has_openings):
        share = USUAL_SHARE
    gain = min(MOST_GAIN, rest * share / (1 - share) / (windows + 1e-9))
    if gain <= 1:
        return
    enlarged = Enlarged(coefficients, len(radiance))
    for rows in bands(len(radiance)):
        band = planes(radiance[rows])
        view = band.contiguous()
        daylight = view.lerp(luminance(view), WHITENING)
        band.add_(daylight.mul_(_mask(view, enlarged[rows])), alpha=gain - 1)
