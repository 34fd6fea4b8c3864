"""The three qualities: which shortcuts each takes, and what that leaves to do at every step."""

from dataclasses import dataclass, replace
from typing import Any

from .errors import PanFusionError

FEW = 12  # with fewer steps than this, they lie too far apart to share features
# The first is as fast already, and the others are for distilled models.
_KEPT_SOLVERS = ("DPMSolverMultistepScheduler", "LCMScheduler", "TCDScheduler")


@dataclass(frozen=True)
class Move:
    """What the network does at one step."""

    turn: int  # how many whole passes there have been, with this one
    whole: bool  # False takes the deep features from the last whole pass
    guided: bool
    views: bool
    steered: bool


@dataclass(frozen=True)
class Quality:
    """Left alone, it takes no shortcut. Each share is of the steps, counted from the first."""

    steps: int | None = None  # at most; fewer than the model's own are taken with UniPC
    guided: float = 1  # the share with guidance (Kynkäänniemi et al. 2024)
    views: float = 1  # the share with the view branch; at 0 it runs only if it is asked for, and then throughout
    reuse: int = 1  # the deep features serve this many steps (DeepCache, Ma et al. 2024)

    def solver(self, own: Any, *, fewer: bool) -> Any:
        from diffusers import UniPCMultistepScheduler

        if self.steps is None or not fewer or type(own).__name__ in _KEPT_SOLVERS:
            return own
        return UniPCMultistepScheduler.from_config(own.config)

    def moves(self, count: int, steered: float = 1) -> list[Move]:
        """The first two steps, which settle the composition, and the last are always whole."""
        moves: list[Move] = []
        for index in range(count):
            if count >= FEW and 1 < index < count - 1 and (index - 1) % self.reuse:
                moves.append(replace(moves[-1], whole=False))
                continue
            guided, views, steers = (
                index < max(1, int(share * count + 1e-6)) for share in (self.guided, self.views, steered)
            )
            moves.append(Move(moves[-1].turn + 1 if moves else 1, True, guided, views or not self.views, steers))
        return moves


QUALITIES = {
    "draft": Quality(steps=8, guided=0.5, views=0),
    "default": Quality(steps=12, guided=0.5),
    "published": Quality(),
}


def named(quality: str | Quality) -> Quality:
    if isinstance(quality, Quality):
        return quality
    if quality not in QUALITIES:
        raise PanFusionError(f"quality must be one of {', '.join(QUALITIES)}, not {quality!r}")
    return QUALITIES[quality]
