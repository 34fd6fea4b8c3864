"""What a task may ask of a model.

Loading, placement, retries and the differences between families lie behind it.

Pictures are float32 sRGB in [0, 1].
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from ..models.catalogue import FAMILIES, STABLE_DIFFUSION
from ..models.store import Installed, ModelSpec
from ..quality import Quality, QualityName
from ..runtime.monitor import Monitor, Stage


@dataclass(frozen=True)
class PaintOptions:
    """None takes the model's own value."""

    prompt: str = ""
    negative_prompt: str = ""
    seed: int = 0
    quality: QualityName | Quality = "default"
    steps: int | None = None
    guidance: float | None = None
    views: bool | None = None
    shared_noise: bool = True  # False is the paper's ablation
    allow_blank: bool = False  # give back a picture with nothing in it, instead of trying again


@dataclass(frozen=True)
class Room:
    distances: np.ndarray  # (H, 2H) metres, with infinity at the openings
    strength: float = 1


@dataclass(frozen=True)
class Original:
    """Pictures to repaint: panoramas of the native width, or square views of the native view size."""

    pictures: np.ndarray  # (n, height, width, 3)
    # 1 starts from noise. 0 gives them as the model's autoencoder alone would change them.
    strength: float
    masks: np.ndarray | None = None  # (n, height, width, 1), which is 1 where they may change
    are_panoramas: bool = True


@dataclass(frozen=True)
class NativeSize:
    """In pixels."""

    width: int  # of the panoramas that it paints
    view: int  # the side of the flat pictures that it repaints best
    multiple: int  # of which any panorama's width must be
    latent_pixel: int  # the side of the smallest thing that it can place


@dataclass(frozen=True)
class Settings:
    """What a painter really used, for the result's header."""

    steps: int
    guidance: float
    views: bool
    dtype: str
    offload: str


@dataclass(frozen=True)
class Credit:
    licence: str | None  # None where it is not stated
    model: str | None = None  # None for a part, such as a LoRA


class Painter(Protocol):
    """Every job calls `prepare` first. The same arguments then give the same picture."""

    def __init__(self, installed: Installed, spec: ModelSpec) -> None:
        """It loads nothing yet."""

    def prepare(self, monitor: Monitor, *, with_room: bool = False) -> None:
        """Load or download whatever the job will need, and undo whatever the last one had to fall
        back to.
        """

    def native_size(self) -> NativeSize: ...

    def paint(
        self, options: PaintOptions, monitor: Monitor, room: Room | None = None
    ) -> np.ndarray:
        """A new panorama of the native width."""

    def repaint(
        self,
        original: Original,
        options: PaintOptions,
        monitor: Monitor,
        stage: Stage,
        room: Room | None = None,
    ) -> np.ndarray:
        """The same pictures, changed. Progress is reported as `stage`."""

    def refine(
        self, panorama: np.ndarray, strength: float, options: PaintOptions, monitor: Monitor
    ) -> np.ndarray:
        """A panorama that may be wider than the native width, with finer detail."""

    def settings(self, options: PaintOptions) -> Settings: ...

    def credits(self, *, with_room: bool) -> list[Credit]:
        """The model first, and then each of its parts that has terms of its own."""

    def use_pause(self) -> bool:
        """Do a little to make later jobs faster. False says that there is nothing more to do."""
        return False


def painter_class(family: str | None) -> type[Painter]:
    """The one that the catalogue names. It is imported only now, since that takes seconds."""
    return resolve_name(STABLE_DIFFUSION if family is None else FAMILIES[family].painter)
