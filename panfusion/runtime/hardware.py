"""Which device to run on, in which number type, and with how much memory."""

import gc
import os

import psutil
import torch

from ..errors import PanFusionError
from .machine import Machine


def choose_device(name: str = "auto") -> torch.device:
    """CUDA, then MPS, then the CPU; or the named device, if this machine has it."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        present.append("mps")
    present.append("cpu")
    chosen = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if chosen not in present:
        raise PanFusionError(
            f"there is no device {name!r} here; PyTorch {torch.__version__} sees "
            f"{', '.join(present)}"
        )
    return torch.device(chosen)


def choose_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware computes in it, and otherwise fp32: emulated bf16 is slower, and fp16
    overflows.

    PANFUSION_FP32=1 chooses fp32 on any hardware.
    """
    if os.environ.get("PANFUSION_FP32") == "1":
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


def weight_bytes(*models: object) -> int:
    return sum(
        one.nbytes
        for model in models
        if isinstance(model, torch.nn.Module)
        for one in model.parameters()
    )


def total_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return (
        torch.mps.recommended_max_memory()
        if device.type == "mps"
        else psutil.virtual_memory().total
    )


def describe(device: torch.device) -> Machine:
    size = choose_dtype(device).itemsize
    if device.type == "cpu":
        return Machine(weight_size=size)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "Apple GPU"
    return Machine(device.type, name, total_memory(device), size)


def free_memory(device: torch.device, own_weights: int = 0) -> int:
    """The bytes that this process could use, counting those that its own weights already take
    there.
    """
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    return min(total_memory(device), psutil.virtual_memory().available + own_weights)


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's allocator has an error of its own.

    The CPU, MPS and cuDNN raise a RuntimeError that says so.
    """
    signs = (
        "out of memory",
        "can't allocate memory",
        "not enough memory",
        "_alloc_failed",
        "invalid buffer size",
    )
    said = isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError)


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if torch.backends.mps.is_available():
        torch.mps.empty_cache()
