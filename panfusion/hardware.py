"""Which device to run on, and in which number type."""

import torch

from .errors import PanFusionError


def choose_device(name: str = "auto") -> torch.device:
    """CUDA, then MPS, then the CPU; or the named device, if this machine has it."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    chosen = {"auto": present[0], "cuda": "cuda:0"}.get(name, name)
    if chosen not in present:
        raise PanFusionError(f"there is no device {name!r} here; PyTorch {torch.__version__} sees {', '.join(present)}")
    return torch.device(chosen)


def choose_dtype(device: torch.device) -> torch.dtype:
    """bf16 where the hardware computes in it, and otherwise fp32: emulated bf16 is slower, and fp16 overflows."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32
