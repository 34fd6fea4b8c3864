"""The Accelerate runtime: one device, or every process of `accelerate launch` or `torchrun`."""

import os
from datetime import timedelta
from functools import cache

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs

from ..errors import PanFusionError
from ..runtime.hardware import choose_dtype


@cache
def _accelerator(kind: str) -> Accelerator:
    usual = "bf16" if choose_dtype(torch.device(kind)) == torch.bfloat16 else "no"
    if (precision := os.environ.get("ACCELERATE_MIXED_PRECISION", usual)) not in ("no", "bf16"):
        raise PanFusionError(
            f"this model gives NaN in {precision}; launch with --mixed_precision bf16 or no"
        )
    # The others wait this long for the process that prepares the data.
    waiting = InitProcessGroupKwargs(timeout=timedelta(hours=24))
    handlers = [DistributedDataParallelKwargs(find_unused_parameters=True), waiting]
    return Accelerator(cpu=kind == "cpu", mixed_precision=precision, kwargs_handlers=handlers)


def runtime(device: torch.device) -> Accelerator:
    """In a launch, each process gets its own device of this kind."""
    if "LOCAL_RANK" not in os.environ:
        os.environ.setdefault("ACCELERATE_TORCH_DEVICE", str(device))
    return _accelerator(device.type)
