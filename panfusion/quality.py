"""The three qualities, and the shortcuts that each takes."""

from dataclasses import dataclass
from typing import Literal

from .errors import PanFusionError

QualityName = Literal["draft", "default", "published"]


@dataclass(frozen=True)
class Quality:
    """The defaults take no shortcut. Each share is of the steps, counted from the first."""

    steps: int | None = None  # at most; fewer than the model's own are taken with UniPC
    guided: float = 1  # the share with guidance (Kynkäänniemi et al. 2024)
    # The share with the view branch; at 0 it runs only if it is asked for, and then throughout.
    views: float = 1
    reuse: int = 1  # the deep features serve this many steps (DeepCache, Ma et al. 2024)


QUALITIES = {
    "draft": Quality(steps=8, guided=0.5, views=0),
    "default": Quality(steps=12, guided=0.5),
    "published": Quality(),
}


def find_quality(quality: str | Quality) -> Quality:
    if isinstance(quality, Quality):
        return quality
    if quality not in QUALITIES:
        raise PanFusionError(f"quality must be one of {', '.join(QUALITIES)}, not {quality!r}")
    return QUALITIES[quality]
