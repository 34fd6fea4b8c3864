"""The denoising loop.

The scheduler sees both branches as one sample in a frame that never turns, so any one works.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from diffusers import SchedulerMixin
from torch import Tensor

from .predictor import Predict
from .schedule import StepPlan

Generators = torch.Generator | list[torch.Generator] | None


@dataclass(frozen=True)
class Start:
    """A picture to start from, packed."""

    latents: Tensor
    strength: float
    mask: Tensor | None  # 1 where it may change


@dataclass
class Step:
    index: int
    count: int
    timestep: Tensor
    sample: Tensor  # the caller may replace it
    denoised: Tensor  # what the network now expects the result to be


def _denoised(
    scheduler: SchedulerMixin, scaled: Tensor, output: Tensor, timestep: Tensor
) -> Tensor:
    if scheduler.config.prediction_type == "sample":
        return output
    signal = (
        float(scheduler.alphas_cumprod[int(timestep)])
        if hasattr(scheduler, "alphas_cumprod")
        else 1.0
    )
    if scheduler.config.prediction_type == "epsilon":
        return (scaled - (1 - signal) ** 0.5 * output) / max(signal, 1e-8) ** 0.5
    return signal**0.5 * scaled - (1 - signal) ** 0.5 * output


def _set_timesteps(scheduler: SchedulerMixin, steps: int, start: Start | None) -> Tensor:
    """From a picture, the first steps are skipped."""
    scheduler.set_timesteps(steps)
    if start is None:
        return scheduler.timesteps
    skipped = (steps - max(1, int(steps * start.strength))) * scheduler.order
    if hasattr(scheduler, "set_begin_index"):
        scheduler.set_begin_index(skipped)
    return scheduler.timesteps[skipped:]


def denoise(
    predict: Predict,
    plan_steps: Callable[[int], list[StepPlan]],
    scheduler: SchedulerMixin,
    noise: Tensor,
    steps: int,
    generator: Generators,
    start: Start | None,
) -> Iterator[Step]:
    timesteps = _set_timesteps(scheduler, steps, start)
    if start is None or start.strength == 1:
        sample = noise * scheduler.init_noise_sigma
    else:
        sample = scheduler.add_noise(start.latents, noise, timesteps[:1])
    extra = (
        {"generator": generator}
        if "generator" in inspect.signature(scheduler.step).parameters
        else {}
    )
    on_device = timesteps.to(sample.device)  # in one go: each copy waits for the device

    for index, plan in enumerate(plan_steps(len(timesteps))):
        timestep = timesteps[index]
        scaled = scheduler.scale_model_input(sample, timestep)
        output = predict(scaled, on_device[index], plan)
        sample = scheduler.step(output, timestep, sample, **extra, return_dict=False)[0]
        if start is not None and start.mask is not None:
            following = timesteps[index + 1 : index + 2]
            kept = (
                scheduler.add_noise(start.latents, noise, following)
                if len(following)
                else start.latents
            )
            sample = kept.lerp(sample, start.mask)
        step = Step(
            index, len(timesteps), timestep, sample, _denoised(scheduler, scaled, output, timestep)
        )
        yield step
        sample = step.sample
