"""The training loop that every stage shares."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from accelerate.tracking import TensorBoardTracker
from accelerate.utils import broadcast_object_list
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from tqdm.auto import tqdm

from ..errors import PanFusionError
from ..runtime.files import atomic
from ..runtime.hardware import choose_dtype
from .runtime import runtime

SAVE_EVERY = 200  # steps

Loss = Callable[[np.random.Generator], Tensor]


@dataclass(frozen=True)
class Budget:
    steps: int
    batch: int  # over all processes
    rate: float
    muon: bool = True  # or else the paper's AdamW, with cosine decay

    def rate_at(self, step: int) -> float:
        if not self.muon:
            return self.rate * (1 + math.cos(math.pi * step / self.steps)) / 2
        # Warm up, hold, and fall to zero over the last 60%, which does the work of averaging the
        # weights.
        return self.rate * min((step + 1) / min(100, self.steps), 1, (1 - step / self.steps) / 0.6)


def _as_matrix(weight: Tensor) -> Tensor:
    """A linear or channels-last convolution weight as (outputs, inputs), sharing its memory."""
    return weight.movedim(1, -1).view(len(weight), -1)


class _StayInFp32(TorchFunctionMode):
    """PyTorch's Muon always turns to bf16, which hardware without it emulates many times more
    slowly.
    """

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: tuple = (),
        kwargs: dict[str, object] | None = None,
    ) -> object:
        if func is Tensor.bfloat16:
            return args[0].clone()
        return func(*args, **kwargs or {})


class Optimizer:
    """AdamW or, for the hidden matrices, Muon.

    From nothing and on a short budget, that gets much further.
    """

    def __init__(self, model: nn.Module, muon: bool) -> None:
        layers = [
            layer for layer in model.modules() if muon and isinstance(layer, nn.Linear | nn.Conv2d)
        ]
        self.hidden = [
            one.weight
            for one in layers
            if one.weight.requires_grad and min(one.weight.shape[:2]) >= 16
        ]
        # Muon takes only two dimensions.
        self.matrices = [_as_matrix(weight.detach()) for weight in self.hidden]
        rest = [
            p
            for p in model.parameters()
            if p.requires_grad and all(p is not w for w in self.hidden)
        ]
        self.parts: list[torch.optim.Optimizer] = [torch.optim.AdamW(rest)]
        self._has_bf16 = choose_dtype(next(model.parameters()).device) == torch.bfloat16
        if muon:
            self.parts = [
                torch.optim.Muon(self.matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
                torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0, fused=True),
            ]

    def step(self, rate: float) -> None:
        for matrix, weight in zip(self.matrices, self.hidden, strict=True):
            matrix.grad = None if weight.grad is None else _as_matrix(weight.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            with nullcontext() if self._has_bf16 else _StayInFp32():
                part.step()


class _Task(nn.Module):
    """A loss as a module, which is what Accelerate wraps in mixed precision and spreads over
    processes.
    """

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.model = model
        self.loss = loss

    def forward(self, rng: np.random.Generator) -> Tensor:
        return self.loss(rng)


def fit(
    model: nn.Module,
    loss: Loss,
    budget: Budget,
    checkpoint: Path,
    sample: Callable[[], np.ndarray] | None = None,
) -> list[float]:
    """Train the parameters that ask for gradients, going on from `checkpoint` if it exists.

    Returns every step's loss.

    Each step is seeded by its number, so a run that was killed ends where an unbroken one would.
    Curves, and the (n, H, W, 3) pictures of `sample`, go to TensorBoard in the checkpoint's folder.
    """
    model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    device = next(model.parameters()).device
    accelerator = runtime(device)
    optimizer = Optimizer(model, budget.muon)
    losses = []
    # Machines need share no disk, so the first one's checkpoint is the one that all go on from.
    found = accelerator.is_main_process and checkpoint.exists()
    if saved := broadcast_object_list(
        [found and torch.load(checkpoint, map_location="cpu", weights_only=True)]
    )[0]:
        model.load_state_dict(saved["model"])
        for part, state in zip(optimizer.parts, saved["optimizer"], strict=True):
            part.load_state_dict(state)
        losses = saved["losses"]
    task = accelerator.prepare(_Task(model, loss))
    board = TensorBoardTracker(
        checkpoint.stem, checkpoint.parent / "tensorboard", purge_step=len(losses)
    )
    board.start()

    bar = tqdm(
        range(len(losses), budget.steps),
        desc=checkpoint.stem,
        total=budget.steps,
        initial=len(losses),
        mininterval=2,
        disable=not accelerator.is_main_process,
    )
    for step in bar:
        torch.manual_seed(step)
        model.zero_grad()
        # The fused backward is slower.
        with sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" else nullcontext():
            value = task(np.random.default_rng(step))
            accelerator.backward(value)
        losses.append(accelerator.reduce(value.detach(), "mean").item())
        if not math.isfinite(losses[-1]):
            raise PanFusionError(f"the {checkpoint.stem} loss is {losses[-1]} at step {step}")
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step(budget.rate_at(step))
        bar.set_postfix(loss=f"{np.mean(losses[-100:]):.4f}", refresh=False)
        board.log({"loss": losses[-1], "rate": budget.rate_at(step), "gradient": norm.item()}, step)
        if accelerator.is_main_process and (
            len(losses) % SAVE_EVERY == 0 or len(losses) == budget.steps
        ):
            states = [part.state_dict() for part in optimizer.parts]
            with atomic(checkpoint) as path:
                torch.save(
                    {"model": model.state_dict(), "optimizer": states, "losses": losses}, path
                )
            if sample is not None:
                board.log_images({"samples": sample()}, step, dataformats="NHWC")
    board.finish()
    accelerator.free_memory()
    return losses
