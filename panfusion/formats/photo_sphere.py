"""Places a picture on the sphere as its photo-sphere (GPano) tags say."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import PanFusionError
from ..imaging import sphere
from ..imaging.color import LUMA
from ..imaging.resize import Kernel, blur, from_rows, resample, resize_flat, spread
from .tags import Tags

OFF_RATIO = 0.02  # how far a picture's shape may be from what it should be
_LEVEL = 0.05  # degrees: a smaller tilt is not worth blurring the picture for
_BRIGHTEST_FILL = 0.7  # linear: below where range recovery takes a pixel for a clipped light
_FILL_WIDTH = 512  # pixels


def _number(tags: Tags, name: str) -> float:
    """0 if it is absent."""
    text = tags.get(f"GPano:{name}") or "0"
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise PanFusionError(f"its photo-sphere tag {name} is {text[:20]!r}, which is not a number")
    return value


@dataclass(frozen=True)
class Tilt:
    """The camera's, in degrees: upwards, and then clockwise as seen from behind it."""

    pitch: float = 0
    roll: float = 0

    @classmethod
    def of(cls, tags: Tags) -> "Tilt":
        return cls(_number(tags, "PosePitchDegrees"), _number(tags, "PoseRollDegrees"))

    def level(self, panorama: np.ndarray) -> np.ndarray:
        if max(abs(self.pitch), abs(self.roll)) < _LEVEL:
            return panorama
        from ..imaging.warp import look

        forward, right, down = sphere.axes(0, self.pitch)
        cosine = math.cos(math.radians(self.roll))
        sine = math.sin(math.radians(self.roll))
        left = -(right * cosine + down * sine)
        up = -(down * cosine - right * sine)
        to_camera = np.stack([forward, left, up], 1)
        levelled = np.empty_like(panorama)
        for rows in sphere.bands(len(panorama)):
            levelled[rows] = look(panorama, sphere.directions(len(panorama), rows) @ to_camera)
        return levelled


def _surroundings(panorama: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A small panorama that goes on from the known part: each height's usual colour, so that the
    horizon stays.
    """
    weights = resample(known, _FILL_WIDTH, Kernel.BOX)
    colours = resample(panorama, _FILL_WIDTH, Kernel.BOX) / np.maximum(weights, 1e-6)
    is_known = weights[..., 0] > 0
    seen = np.flatnonzero(is_known.any(1))
    medians = np.array([np.median(colours[row, is_known[row]], axis=0) for row in seen])
    usual = blur(from_rows(seen, medians, len(colours)), 48)
    # A sun or a bright cloud at the edge must not be carried on, or it would become a light of its
    # own.
    brightest = np.maximum(usual @ LUMA, _BRIGHTEST_FILL)
    departure = colours * (brightest / np.maximum(colours @ LUMA, brightest))[..., None] - usual
    nearness = (4 * blur(weights, 24)).clip(0, 1)
    return (usual + nearness * spread(departure, weights)).clip(0)


@dataclass(frozen=True)
class Crop:
    """The part of the sphere that a picture covers, as shares of the whole panorama's width and
    height.
    """

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def of(cls, tags: Tags, width: int, height: int) -> "Crop | None":
        """None if it covers all, or if the picture was cut to another shape after it was tagged."""
        projection = tags.get("GPano:ProjectionType", "equirectangular")
        if projection.lower() != "equirectangular":
            raise PanFusionError(
                f"its projection is {projection[:20]!r}, and it must be equirectangular"
            )
        full_width = _number(tags, "FullPanoWidthPixels")
        full_height = _number(tags, "FullPanoHeightPixels") or full_width / 2
        kept_width = _number(tags, "CroppedAreaImageWidthPixels")
        kept_height = _number(tags, "CroppedAreaImageHeightPixels")
        if min(full_width, full_height, kept_width, kept_height) <= 0:
            return None
        if abs(kept_width / kept_height * height / width - 1) > OFF_RATIO:
            return None
        crop = cls(
            left=_number(tags, "CroppedAreaLeftPixels") / full_width,
            top=_number(tags, "CroppedAreaTopPixels") / full_height,
            width=kept_width / full_width,
            height=kept_height / full_height,
        )
        if max(crop.width, crop.top + crop.height) > 1 + OFF_RATIO or crop.top < -OFF_RATIO:
            raise PanFusionError("its photo-sphere tags place it beyond the sphere")
        if min(crop.width, crop.height) < 0.02:
            raise PanFusionError("its photo-sphere tags say that it covers next to nothing")
        return None if min(crop.width, crop.height) > 0.999 else crop

    def place(self, linear: np.ndarray, max_width: int) -> np.ndarray:
        """The whole panorama. What the picture lacks is filled smoothly."""
        height = min(round(linear.shape[1] / self.width / 2), max_width // 2)
        size = (
            min(round(self.width * 2 * height), 2 * height),
            min(round(self.height * height), height),
        )
        if size != linear.shape[1::-1]:
            linear = resize_flat(linear, size)
        top = min(max(round(self.top * height), 0), height - size[1])
        rows = slice(top, top + size[1])
        columns = (round(self.left % 1 * 2 * height) + np.arange(size[0])) % (2 * height)

        panorama = np.zeros((height, 2 * height, 3), np.float32)
        known = np.zeros((height, 2 * height, 1), np.float32)
        panorama[rows, columns] = linear
        known[rows, columns] = 1
        fill = _surroundings(panorama, known)
        for band in sphere.bands(height):
            panorama[band] += (1 - known[band]) * resample(fill, 2 * height, rows=band)
        return panorama
