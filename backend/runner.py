"""Runs a request: prompt and layout in, EXR out."""

import json
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import panfusion
from panfusion.errors import PanFusionError
from panfusion.files import decode_layout, encode_exr
from panfusion.hdr import expand
from panfusion.resize import resize

from .request import Request

FORMAT = 1  # of the header

Progress = Callable[[int, int], None]  # steps done, steps in all; it may raise to stop the run


class Runner:
    """Loads its model at the first request, and keeps it."""

    def __init__(self, model: str = "starter", device: str = "auto") -> None:
        is_hub_id = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model)
        if model != "starter" and not is_hub_id and not Path(model, "model_index.json").is_file():
            raise PanFusionError(f"there is no model folder at {model}; give 'starter', a folder or a hub id")
        self.model, self.device = model, device

    @property
    def name(self) -> str:
        """The model's name without its path, since results get passed around."""
        return Path(self.model).resolve().name if Path(self.model).exists() else self.model

    @cached_property
    def pipeline(self) -> Any:
        import diffusers
        import torch
        import transformers

        from panfusion.hardware import choose_device, choose_dtype

        for library in (diffusers, transformers):
            library.logging.set_verbosity_error()
            library.logging.disable_progress_bar()
        device = choose_device(self.device)
        source = panfusion.STARTER if self.model == "starter" else self.model
        try:
            pipeline = panfusion.PanFusionPipeline.from_pretrained(
                source, dtype={"default": choose_dtype(device), "vae": torch.float32}
            )
        except (OSError, ValueError) as error:
            raise PanFusionError(f"cannot load the model {self.model!r}: {error}") from error
        pipeline.set_progress_bar_config(disable=True)
        return pipeline.to(device)

    def run(self, request: Request, progress: Progress) -> bytes:
        layout = None if request.layout is None else decode_layout(request.layout)
        pipeline = self.pipeline
        import torch

        settings = {
            "steps": request.steps or pipeline.config.default_steps,
            "guidance": request.guidance or pipeline.config.default_guidance,
            "views": request.views and pipeline.adapter is not None,
            "size": request.size,
            "layout": layout is not None,
            "device": pipeline.device.type,
            "dtype": str(pipeline.unet.dtype).removeprefix("torch."),
        }
        progress(0, settings["steps"])
        image = pipeline(
            request.prompt,
            negative_prompt=request.negative_prompt,
            layout=layout,
            num_inference_steps=settings["steps"],
            guidance_scale=settings["guidance"],
            views=request.views,
            generator=torch.Generator().manual_seed(request.seed),
            callback_on_step_end=lambda pipe, step, *_: progress(step + 1, pipe.num_timesteps),
        ).images[0]
        pixels = np.asarray(image)
        if not pixels.any():
            raise PanFusionError("the model gave a black picture; try another seed or a lower guidance")
        header = {
            "format": str(FORMAT),
            "version": panfusion.__version__,
            "prompt": request.prompt,
            "negative_prompt": request.negative_prompt,
            "seed": str(request.seed),
            "model": self.name,
            "settings": json.dumps(settings),
        }
        radiance = resize(expand(pixels), request.size)
        return encode_exr(radiance, {f"panfusion:{key}": value for key, value in header.items()})
