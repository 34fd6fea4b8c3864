"""What the range network is trained to get right."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...hdr.features import CELL_ROWS, pooled
from ...hdr.levels import luminance
from ...hdr.network import AREAS, Estimate, Thing, flux
from ...imaging import sphere
from .examples import Example, Truth

_COSINES = torch.from_numpy(sphere.directions(CELL_ROWS).reshape(-1, 3) @ sphere.evenly(64).T)
_COSINES = _COSINES.float().clamp(min=0)


def _stops(got: Tensor, want: Tensor) -> Tensor:
    return F.smooth_l1_loss(got.log2(), want.log2(), reduction="none", beta=0.1)


def _irradiance(radiance: Tensor, sun_flux: Tensor, sun_places: Tensor) -> Tensor:
    """(n, 3, normals, 1)."""
    fluxes = radiance * AREAS.to(radiance) + 4 * pooled(sun_places, 2) * sun_flux[..., None, None]
    return (fluxes.flatten(2) @ _COSINES.to(radiance) + 1e-6)[..., None]


def _things_loss(things: Tensor, labels: Tensor, brightness: Tensor) -> Tensor:
    """The things that a label allows should be likely together. Bright places count for more."""
    bits = 1 << torch.arange(len(Thing), device=labels.device)[:, None, None]
    allowed = (things.softmax(1) * ((labels.long() & bits) > 0)).sum(1, keepdim=True)
    errors = pooled(-(allowed + 1e-6).log(), 2)
    return (flux(errors * brightness) / flux(brightness)).mean()


def _camera_loss(estimate: Estimate, truth: Truth) -> Tensor:
    # A curve has no one gain at white, so the last knot carries on as the two before it bend.
    before, last = truth.knot_gains[:, -2:].split(1, 1)
    at_white = last * (last / before.clamp(min=1)) ** 1.8
    wanted = torch.cat([truth.knot_gains, at_white], 1)
    errors = _stops(1 + estimate.curve.cumsum(1), wanted.clamp(min=1)) * (wanted > 0)
    return errors.mean() + 2 * F.mse_loss(estimate.fusing, truth.fusing)


def range_losses(estimate: Estimate, example: Example) -> dict[str, Tensor]:
    """Weighted, so that their sum is the loss.

    Most of it is the lighting error. The rest keeps colours true, and puts the light on the things
    that give it.
    """
    truth = example.truth
    radiance = estimate.toned(example.features) + estimate.highlights.sum(1)
    got = _irradiance(radiance, estimate.sun_flux, estimate.sun_places.exp())
    want = _irradiance(truth.radiance, truth.sun_flux, truth.sun_places)
    lighting = _stops(luminance(got), luminance(want)).mean()
    colour = _stops(got / got.mean(1, keepdim=True), want / want.mean(1, keepdim=True)).mean()

    rest = flux(luminance(truth.radiance)) + 1e-6
    dim = 0.1 * luminance(example.features.linear).mean((2, 3), keepdim=True) + 1e-4
    brightness = (luminance(radiance.detach() + truth.radiance) + dim).sqrt()
    errors = _stops(radiance + dim, truth.radiance + dim).mean(1, keepdim=True)
    cells = (flux(errors * brightness) / flux(brightness)).mean()

    got_sun = luminance(estimate.sun_flux[..., None, None])
    want_sun = luminance(truth.sun_flux[..., None, None])
    sun_amount = _stops(got_sun + 0.1 * rest, want_sun + 0.1 * rest).mean()
    misplaced = -(truth.sun_places * estimate.sun_places.clamp(min=-30)).sum((2, 3), keepdim=True)
    sun_place = (misplaced * (0.15 + want_sun / (want_sun + rest))).mean()
    return {
        "lighting": lighting,
        "colour": 0.6 * colour,
        "cells": 0.6 * cells,
        "sun amount": 0.3 * sun_amount,
        "sun place": 0.15 * sun_place,
        "camera": 0.5 * _camera_loss(estimate, truth),
        "things": 0.5 * _things_loss(estimate.things, truth.labels, brightness),
        "indoors": 0.1 * F.binary_cross_entropy_with_logits(estimate.indoors, truth.indoors),
    }
