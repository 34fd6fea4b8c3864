"""The many ways in which cameras and diffusion models fit light into 8 bits."""

import io
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ...hdr.features import pooled
from ...hdr.levels import KNOTS, luminance
from ...hdr.measure import GREY, filmic
from ...hdr.network import blurred
from ...imaging.color import from_srgb8
from .scene import Rng, between

_EXPOSURES = torch.logspace(-14, 14, 1024, base=2)  # at which a tone curve is tabulated
# How often each kind of tone curve is used.
_CURVES = {"clip": 0.2, "soft": 0.34, "film": 0.18, "knee": 0.08, "log": 0.04, "any": 0.16}


def _shoulder(kind: str, rng: Rng) -> Tensor:
    """A tone curve at `_EXPOSURES`."""
    x = _EXPOSURES.double()
    if kind == "clip":
        return x
    if kind == "soft":
        return x / (1 + x)
    if kind == "film":
        return torch.from_numpy(filmic(x.numpy() ** rng.lognormal(0, 0.04)))
    if kind == "knee":
        knee = rng.uniform(0.2, 0.9)
        return x.clamp(max=knee) + (1 - knee) * ((x - knee).clamp(min=0) / (1 - knee)).tanh()
    if kind == "log":
        return x.log1p() / np.log1p(between(rng, 3, 60))
    hardness = between(rng, 0.7, 3)
    x = x ** rng.uniform(0.9, 1.6)
    return x / (1 + x**hardness) ** (1 / hardness) * (1 + between(rng, 0.002, 0.3))


def _tone_curve(kind: str, rng: Rng) -> Tensor:
    """At `_EXPOSURES`."""
    curve = _shoulder(kind, rng).clamp(max=1).float()
    if rng.random() < 0.15:  # nothing is quite white
        curve *= rng.uniform(0.85, 1)
    return curve


def _exposure_for(value: float, curve: Tensor) -> float:
    return float(np.interp(value, curve, _EXPOSURES))


def _mapped(radiance: Tensor, curve: Tensor, rng: Rng) -> Tensor:
    """Through a tone curve, so exposed that mid-grey stays mid-grey."""
    gain = _exposure_for(GREY, curve) / GREY

    def through(values: Tensor) -> Tensor:
        places = ((values * gain).log2_() + 14).mul_(1023 / 28).clamp_(0, 1022.999)
        below = places.long()
        return curve.take(below).lerp_(curve.take(below + 1), places.frac_())

    if rng.random() < 0.12:  # on the luminance, which keeps the colours of highlights
        grey = luminance(radiance) + 1e-6
        kept = radiance * (through(grey) / grey)
        return kept.clamp_(max=1).lerp_(through(radiance), rng.uniform(0, 0.7))
    return through(radiance)


def _enlarged(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps[None], like.shape[-2:], mode="bilinear")[0]


def _fused(radiance: Tensor, strength: float, rng: Rng) -> Tensor:
    """Bright regions are darkened and dark ones lifted, as when exposures are fused."""
    logs = luminance(radiance).clamp(1e-3, between(rng, 4, 16)).log()
    region = blurred(pooled(logs, 16), float(rng.choice([8, 12, 15, 18, 22, 28])))
    return radiance * (-strength * (_enlarged(region, logs) - np.log(GREY))).exp()


def hold_back(radiance: Tensor, rng: Rng) -> Tensor:
    """Whatever is large and bright is darkened right up to its edges, as the windows are in
    property photographs. Small lights stay.
    """
    logs = luminance(radiance).clamp(min=1e-3).log()
    small = pooled(logs, 2)
    size = int(rng.choice([3, 5]))
    eroded = -F.max_pool2d(-small, size, 1, size // 2)
    base = torch.minimum(_enlarged(F.max_pool2d(eroded, size + 2, 1, size // 2 + 1), logs), logs)
    excess = (base - np.log(between(rng, 0.25, 0.7))).clamp(min=0)
    return radiance * (-rng.uniform(0.6, 0.95) * excess).exp()


def _saved(linear: Tensor, rng: Rng) -> np.ndarray:
    """As 8-bit sRGB, and perhaps worse for it."""
    encoded = torch.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    if rng.random() < 0.2:
        grey = encoded.mean(0)
        encoded = grey + (encoded - grey) * rng.uniform(0.8, 1.4)
    if rng.random() < 0.15:  # a decoder's or a sensor's grain
        grain = rng.standard_normal(linear.shape[1:], np.float32) * between(rng, 0.002, 0.012)
        encoded = encoded + torch.from_numpy(grain)
    codes = (255 * encoded).round_().clamp_(0, 255).byte().permute(1, 2, 0).contiguous()
    image = Image.fromarray(codes.numpy())
    if rng.random() < 0.2:  # a small or soft picture
        width = int(rng.choice([192, 256, 384]))
        small = image.resize((width, width // 2), Image.Resampling.HAMMING)
        image = small.resize(image.size, Image.Resampling.BICUBIC)
    if rng.random() < 0.15:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=int(rng.integers(75, 98)))
        image = Image.open(file)
    return np.asarray(image)


class Shot(NamedTuple):
    linear: Tensor  # the values of the 8-bit picture
    knot_gains: Tensor  # the true gain at each knot but the ends, or 0 if the curve ends below it
    fusing: Tensor  # the power of a region's brightness that gives it back its true level


def shoot(radiance: Tensor, rng: Rng) -> Shot:
    """Of (3, H, W) radiance."""
    kind = rng.choice(list(_CURVES), p=list(_CURVES.values()))
    strength = 0.0
    if rng.random() < (0.5 if kind in ("soft", "log", "any") else 0.08):
        strength = rng.uniform(0.2, 0.5)
        radiance = _fused(radiance, strength, rng)
    curve = _tone_curve(kind, rng)
    linear = from_srgb8(_saved(_mapped(radiance, curve, rng), rng))
    knots = KNOTS[1:-1]
    exposures = torch.tensor([_exposure_for(knot, curve) for knot in knots.tolist()])
    gains = exposures / knots * GREY / _exposure_for(GREY, curve)
    return Shot(
        linear=torch.from_numpy(linear).permute(2, 0, 1).contiguous(),
        knot_gains=gains * (knots < curve[-1] - 0.02),
        fusing=torch.tensor(strength / (1 - strength)),
    )
