"""The paper's recipe, on the user's own panoramas and any SD 1.5 or SD 2 base."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from diffusers import ControlNetModel

from ..errors import PanFusionError
from ..models import loading
from ..models.catalogue import FAMILIES
from ..models.store import Installed
from ..network.adapter import PanFusionAdapter
from ..pipeline import PanFusionPipeline
from .batches import Batches
from .data import Panoramas, gather
from .diffusion import ADAPTER, LAYOUT, train_part
from .loop import Budget
from .runtime import runtime


@dataclass(frozen=True)
class Settings:
    """The defaults are the paper's."""

    epochs: float = 10
    steps: int | None = None  # of each stage, in place of `epochs`
    batch: int = 4
    rate: float = 2e-4  # the ControlNet gets a tenth of it
    rank: int = 4
    height: int | None = None

    def budget(self, examples: int) -> Budget:
        return Budget(
            self.steps or max(1, round(self.epochs * examples / self.batch)),
            self.batch,
            self.rate,
            muon=False,
        )


def extend(pipe: PanFusionPipeline, settings: Settings, *, with_layouts: bool) -> None:
    """Give a base what it lacks of a PanFusion model. The new parts start by changing nothing."""
    torch.manual_seed(0)
    if pipe.adapter is None:
        view_size = pipe.native_height // pipe.vae_scale_factor // 2
        pipe.register_modules(
            adapter=PanFusionAdapter.from_unet(pipe.unet, settings.rank, view_size)
        )
    if with_layouts and (pipe.controlnet is None or pipe.config.layout_encoding != "distance"):
        pipe.register_modules(controlnet=ControlNetModel.from_unet(pipe.unet))
        pipe.register_to_config(layout_encoding="distance")


def train_model(
    base: Installed,
    folder: Path,
    settings: Settings,
    work: Path,
    output: Path,
    device: torch.device,
    *,
    gradient_checkpointing: bool,
    encoding: str | None = None,
) -> None:
    """All progress is kept in `work`, so the same call resumes."""
    accelerator = runtime(device)
    if base.model.family is not None and not FAMILIES[base.model.family].trainable:
        raise PanFusionError(
            "the second branch needs an SD 1.5 or SD 2 base, and this is "
            f"{base.model.family.upper()}"
        )
    pipe = loading.read(base, torch.device("cpu"), torch.float32)
    height = settings.height or pipe.native_height
    if height % (2 * pipe.size_unit):
        raise PanFusionError(
            f"the width must be a multiple of {4 * pipe.size_unit}, not {2 * height}"
        )
    pipe.register_to_config(default_height=height, default_views=True)
    pipe.set_progress_bar_config(disable=True)
    with accelerator.local_main_process_first():
        data = Panoramas.load(gather(folder, height, work, encoding=encoding), height, work)
        extend(pipe, settings, with_layouts=bool(data.layouts))
        batches = Batches(pipe.to(accelerator.device), data, work)
    if gradient_checkpointing:
        for model in filter(None, (pipe.unet, pipe.controlnet)):
            model.enable_gradient_checkpointing()

    # Another base, other data or other settings make another run, which must not go on from this
    # one's checkpoints.
    run = work / hashlib.sha256(repr((base, data.digest, settings)).encode()).hexdigest()[:12]
    run.mkdir(exist_ok=True)
    train_part(batches, pipe.adapter, ADAPTER, settings.budget(len(data)), run / "adapter.pt")
    if data.layouts:
        budget = replace(settings.budget(len(data.layouts)), rate=settings.rate / 10)
        train_part(batches, pipe.controlnet, LAYOUT, budget, run / "layout.pt")
    if accelerator.is_main_process:
        save(pipe, output)
    accelerator.end_training()


def save(pipe: PanFusionPipeline, output: Path, dtype: torch.dtype = torch.float32) -> None:
    for model in pipe.components.values():
        if isinstance(model, torch.nn.Module):
            torch.nn.Module.to(model, dtype=dtype, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    pipe.save_pretrained(output)
