"""The training loop that every stage shares."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from tqdm.auto import tqdm

from ..errors import PanFusionError
from ..files import atomic
from ..hardware import choose_dtype

SAVE_EVERY = 200  # steps

Loss = Callable[[np.random.Generator], Tensor]


@dataclass(frozen=True)
class Budget:
    steps: int
    batch: int
    rate: float


def _as_matrix(weight: Tensor) -> Tensor:
    """A linear or channels-last convolution weight as (outputs, inputs), sharing its memory."""
    return weight.movedim(1, -1).view(len(weight), -1)


class Optimizer:
    """Muon for the hidden matrices and AdamW for the rest. On a short budget it gets much further than AdamW alone."""

    def __init__(self, model: nn.Module) -> None:
        layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        self.hidden = [one.weight for one in layers if one.weight.requires_grad and min(one.weight.shape[:2]) >= 16]
        self.matrices = [_as_matrix(weight.detach()) for weight in self.hidden]  # Muon takes only two dimensions
        rest = [p for p in model.parameters() if p.requires_grad and all(p is not w for w in self.hidden)]
        self.parts = [
            torch.optim.Muon(self.matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0, fused=True),
        ]

    def step(self, rate: float) -> None:
        for matrix, weight in zip(self.matrices, self.hidden, strict=True):
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()


def fit(model: nn.Module, loss: Loss, budget: Budget, checkpoint: Path) -> list[float]:
    """Train the parameters that ask for gradients, going on from `checkpoint` if it exists. Returns every step's loss.

    Each step is seeded by its number, so a run that was killed ends where an unbroken one would.
    """
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    device = next(model.parameters()).device
    optimizer, losses = Optimizer(model), []
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device, weights_only=True)
        model.load_state_dict(saved["model"])
        for part, state in zip(optimizer.parts, saved["optimizer"], strict=True):
            part.load_state_dict(state)
        losses = saved["losses"]

    bar = tqdm(range(len(losses), budget.steps), checkpoint.stem, budget.steps, initial=len(losses), mininterval=2)
    for step in bar:
        torch.manual_seed(step)
        with (
            torch.autocast(device.type, torch.bfloat16, enabled=choose_dtype(device) == torch.bfloat16),
            sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" else nullcontext(),  # the fused backward is slower
        ):
            value = loss(np.random.default_rng(step))
        if not value.isfinite():
            raise PanFusionError(f"the {checkpoint.stem} loss is {value.item()} at step {step}")
        model.zero_grad()
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        # Warm up, hold, and fall to zero over the last 60%, which does the work of averaging the weights.
        optimizer.step(budget.rate * min((step + 1) / min(100, budget.steps), 1, (1 - step / budget.steps) / 0.6))
        losses.append(value.item())
        bar.set_postfix(loss=f"{np.mean(losses[-100:]):.4f}", refresh=False)
        if len(losses) % SAVE_EVERY == 0 or len(losses) == budget.steps:
            states = [part.state_dict() for part in optimizer.parts]
            with atomic(checkpoint) as path:
                torch.save({"model": model.state_dict(), "optimizer": states, "losses": losses}, path)
    return losses
