"""diffusers' `callback_on_step_end`."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from diffusers import DiffusionPipeline
from diffusers.callbacks import MultiPipelineCallbacks, PipelineCallback
from torch import Tensor

from ..errors import PanFusionError
from .loop import Step
from .predictor import Packing

TENSOR_INPUTS = ["latents", "denoised"]

Callback: TypeAlias = Callable[
    [DiffusionPipeline, int, Tensor, dict[str, Tensor]], dict[str, Tensor] | None
]


class StepCallback:
    """Shows a user's callback the panorama's part of each step, and takes back the latents that it
    returns.
    """

    def __init__(self, callback: Callback | None, tensor_inputs: Sequence[str] | None) -> None:
        if isinstance(callback, PipelineCallback | MultiPipelineCallbacks):
            tensor_inputs = callback.tensor_inputs
        self._callback = callback
        self._names = TENSOR_INPUTS if tensor_inputs is None else tensor_inputs
        if unknown := [name for name in self._names if name not in TENSOR_INPUTS]:
            raise PanFusionError(
                f"callback_on_step_end_tensor_inputs may hold {TENSOR_INPUTS}, and not {unknown}"
            )

    def __call__(self, pipe: DiffusionPipeline, step: Step, packing: Packing) -> None:
        if self._callback is None:
            return
        latents, *views = packing.unpack(step.sample)
        tensors = {"latents": latents, "denoised": packing.unpack(step.denoised)[0]}
        changes = (
            self._callback(
                pipe, step.index, step.timestep, {name: tensors[name] for name in self._names}
            )
            or {}
        )
        step.sample = packing.pack([changes.get("latents", latents), *views])
