"""What a quality leaves to do at each step, and which scheduler takes the steps."""

from dataclasses import dataclass
from typing import NamedTuple

from diffusers import (
    DPMSolverMultistepScheduler,
    LCMScheduler,
    SchedulerMixin,
    TCDScheduler,
    UniPCMultistepScheduler,
)

from ..errors import PanFusionError
from ..quality import Quality

MIN_STEPS_FOR_REUSE = 12  # fewer lie too far apart to share features
# The first is as fast already, and the others are for distilled models.
_KEPT_SCHEDULERS = (DPMSolverMultistepScheduler, LCMScheduler, TCDScheduler)


class CallPlan(NamedTuple):
    quality: Quality
    steps: int
    views: bool


def plan_call(quality: Quality, own_steps: int, steps: int | None, views: bool | None) -> CallPlan:
    """`own_steps` are the model's. What is None is left to the quality."""
    if steps is None:
        steps = min(own_steps, quality.steps or own_steps)
    if steps < 1:
        raise PanFusionError(f"num_inference_steps must be at least 1, not {steps}")
    return CallPlan(quality, steps, quality.views > 0 if views is None else views)


@dataclass(frozen=True)
class StepPlan:
    """What the network does at one step.

    Steps that share their deep features have the same plan.
    """

    # How many quarters the panorama is rolled by (the paper's latent rotation), counting on past
    # four.
    turn: int
    guided: bool
    views: bool
    steered: bool  # by the layout


def plan_steps(quality: Quality, count: int, steered_share: float = 1) -> list[StepPlan]:
    """The first two steps, which settle the composition, and the last never reuse features."""

    def is_within(index: int, share: float) -> bool:
        return index < max(1, int(share * count + 1e-6))

    plans: list[StepPlan] = []
    for index in range(count):
        may_reuse = count >= MIN_STEPS_FOR_REUSE and 1 < index < count - 1
        if may_reuse and (index - 1) % quality.reuse:
            plans.append(plans[-1])
            continue
        plan = StepPlan(
            turn=plans[-1].turn + 1 if plans else 1,
            guided=is_within(index, quality.guided),
            views=quality.views == 0 or is_within(index, quality.views),
            steered=is_within(index, steered_share),
        )
        plans.append(plan)
    return plans


def choose_scheduler(own: SchedulerMixin, quality: Quality, *, fewer_steps: bool) -> SchedulerMixin:
    """The model's own, unless a quality takes fewer steps than that is meant for."""
    if quality.steps is None or not fewer_steps or isinstance(own, _KEPT_SCHEDULERS):
        return own
    return UniPCMultistepScheduler.from_config(own.config)
