"""360° panoramas from text and a room's layout, with PanFusion (Zhang et al., CVPR 2024)."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .network.adapter import PanFusionAdapter
    from .pipeline import PanFusionPipeline

__all__ = ["STARTER", "PanFusionAdapter", "PanFusionPipeline"]
__version__ = "0.4.0"

STARTER = Path(__file__).parent / "starter"
"""The folder of the small model that comes with the package."""

_HOMES = {"PanFusionAdapter": ".model.adapter", "PanFusionPipeline": ".pipeline"}


def __getattr__(name: str) -> type:
    # Importing torch takes seconds, and the command refuses bad input without it.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
