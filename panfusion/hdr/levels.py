"""The functions of a pixel's value from which its light is put together.

Each takes (..., 3, H, W) linear values from 0 to 1. The network gives only their weights, so the
picture's own edges and detail are kept at any size.
"""

from itertools import pairwise

import torch
from torch import Tensor

from ..imaging.color import LUMA

KNEE = 0.75  # a pixel whose channels are all under this is not clipped
# The values at which the inverse tone curve has a gain of its own. Up to the first, the gain is 1.
KNOTS = torch.tensor([0.18, 0.45, 0.7, 0.87, 0.96, 1.0])
RAMPS = 4
BROAD_RAMPS = 2  # the first ones. Only lights and their glare should be on the rest.


def luminance(linear: Tensor) -> Tensor:
    red, green, blue = linear.split(1, -3)
    return red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]


def stretched(linear: Tensor) -> Tensor:
    """A scale on which the gain of a soft shoulder, x / (1 + x), is a straight line."""
    return 1 / (1.005 - linear)


def curve_steps(linear: Tensor) -> list[Tensor]:
    """For each pair of neighbouring knots: how far each channel has got from one to the other."""
    position = stretched(linear)
    knots = stretched(KNOTS).tolist()
    return [((position - low) / (high - low)).clamp_(0, 1) for low, high in pairwise(knots)]


def clipping(linear: Tensor) -> Tensor:
    """How surely each pixel is clipped, from 0 to 1."""
    return ((linear.amax(-3, keepdim=True) - KNEE) / (1 - KNEE)).clamp_(0, 1).square_()


def ramps(linear: Tensor) -> Tensor:
    """How bright, how clipped, how white, and how near to pure white each pixel is.

    (..., RAMPS, H, W), from 0 to 1.
    """
    grey = luminance(linear)
    bright = ((grey - 0.35) / 0.65).clamp_(0, 1).square_()
    white = ((grey - KNEE) / (1 - KNEE)).clamp_(0, 1).square_().square_()
    purest = ((grey - 0.95) / 0.05).clamp_(0, 1).square_().square_()
    return torch.cat([bright, clipping(linear), white, purest], -3)
