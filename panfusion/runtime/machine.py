"""A description of the computer, for code that must not wait for PyTorch to be imported."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Machine:
    """What `hardware.describe` finds. The defaults describe a computer with no GPU."""

    device: str = "cpu"
    name: str = "CPU"
    memory: int = 0  # bytes, of the GPU
    weight_size: int = 4  # bytes
