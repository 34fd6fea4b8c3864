"""Chooses how an HDRI gets to its size."""

import importlib.util
from functools import partial

import numpy as np
import torch

from panfusion.errors import PanFusionError
from panfusion.finish import upscale
from panfusion.models import choice, install
from panfusion.models.store import Installed
from panfusion.runtime import hardware
from panfusion.runtime.monitor import Monitor

UPSCALER = "real-esrgan"
WORTHWHILE = 1.5  # the least enlargement that a network is used for
MAX_INPUT = 4096  # pixels wide: its output is four times that


def upscale_neurally(
    radiance: np.ndarray, size: int, method: str, device: torch.device, monitor: Monitor
) -> np.ndarray | None:
    """The HDRI enlarged fourfold by the neural upscaler, or None if plain resizing is to do the
    work.
    """
    if method == "plain" or size < WORTHWHILE * radiance.shape[1] or radiance.shape[1] > MAX_INPUT:
        return None
    try:
        if importlib.util.find_spec("spandrel") is None:
            if method == "auto":
                return None
            raise PanFusionError("the neural upscaler needs spandrel: install the 'upscale' extra")
        found = choice.find(UPSCALER)
        if method == "auto" and device.type == "cpu" and not isinstance(found, Installed):
            return None  # it takes minutes there, so it is not fetched unasked
        network = upscale.load_upscaler(install.ensure(found, monitor).path, device)
        return upscale.enlarge(radiance, partial(upscale.upscale, network, monitor=monitor))
    except (PanFusionError, RuntimeError) as error:
        if not isinstance(error, PanFusionError) and not hardware.is_out_of_memory(error):
            raise
        if method == "neural":
            raise
        monitor.say(f"Resizing plainly, without Real-ESRGAN: {error}")
        return None
