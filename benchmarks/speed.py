"""Times each quality beside the stock path, in one run, on random weights and with no network.

    python -m benchmarks.speed [--device auto] [--compile]

The baseline is what the published method cannot do without: stock fp32 UNet calls on 40 views and 2
panoramas, for 50 steps. A single-branch model is timed beside diffusers' own pipeline at
Diffusion360's settings, decoding included.

A GPU runs SD 2's widths. A CPU runs 128/256/512/512 channels, with the VAE as much narrower; it
takes a few of the 50 equal steps of the baseline and of published sampling, and scales their time
up. All else runs in full.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import diffusers
import torch

from panfusion import PanFusionAdapter, PanFusionPipeline
from panfusion.models.placing import place
from panfusion.runtime.copies import Model, shallow_copy
from panfusion.runtime.hardware import choose_device, choose_dtype, release_memory
from panfusion.runtime.placement import Offload

CONFIGS = json.loads((Path(__file__).parent.parent / "tests/reference/configs.json").read_text())
NARROW_UNET = {"block_out_channels": [128, 256, 512, 512], "attention_head_dim": [2, 4, 8, 8]}
NARROW_VAE = {"block_out_channels": [48, 96, 208, 208], "norm_num_groups": 16}
STEPS = 50


class Bench:
    def __init__(self, device: torch.device, steps: int | None, rounds: int | None) -> None:
        self.device = device
        on_cpu = device.type == "cpu"
        self.steps = steps or (4 if on_cpu else STEPS)
        self.rounds = rounds or (1 if on_cpu else 3)
        self.unet = diffusers.UNet2DConditionModel(
            **CONFIGS["sd2"]["unet"] | (NARROW_UNET if on_cpu else {})
        ).eval()
        self.vae = diffusers.AutoencoderKL(
            **CONFIGS["sd2"]["vae"] | (NARROW_VAE if on_cpu else {})
        ).eval()
        self.text = torch.randn(40, 77, 1024, device=device)
        self.embeds = {"prompt_embeds": self.text[:1], "negative_prompt_embeds": self.text[1:2]}

    def copy(self, model: Model, dtype: torch.dtype) -> Model:
        """So that what one side does to its weights' type or order never reaches the other."""
        new = shallow_copy(model)
        new.load_state_dict(
            {key: value.to(dtype) for key, value in model.state_dict().items()}, assign=True
        )
        return new

    def seconds(
        self, work: Callable[[], torch.Tensor], warm_up: Callable[[], torch.Tensor]
    ) -> float:
        warm_up().cpu()
        times = []
        for _ in range(self.rounds):
            start = time.perf_counter()
            work().cpu()  # waits for the device
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def baseline(self) -> float:
        unet = self.copy(self.unet, torch.float32).to(self.device)
        views, panoramas = (
            torch.randn(size, device=self.device) for size in ((40, 4, 32, 32), (2, 4, 64, 128))
        )

        def calls(steps: int) -> torch.Tensor:
            for _ in range(steps):
                unet(views, 501, self.text)
                last = unet(panoramas, 501, self.text[:2]).sample
            return last

        return self.seconds(partial(calls, self.steps), partial(calls, 1)) * STEPS / self.steps

    def ours(
        self,
        dtype: torch.dtype,
        scheduler: Callable[..., diffusers.SchedulerMixin],
        offload: Offload = "none",
        *,
        both: bool,
        **defaults: float,
    ) -> PanFusionPipeline:
        unet = self.copy(self.unet, dtype)
        vae = self.copy(self.vae, torch.float32)
        adapter = PanFusionAdapter.from_unet(unet).to(dtype) if both else None
        pipe = PanFusionPipeline(vae, unet, scheduler(**CONFIGS["scheduler"]), adapter=adapter)
        pipe.register_to_config(**defaults)
        pipe.set_progress_bar_config(disable=True)
        place(pipe, self.device, offload)
        return pipe

    def call(self, pipe: diffusers.DiffusionPipeline, **options: object) -> torch.Tensor:
        return pipe(**self.embeds | {"output_type": "pt"} | options).images

    def timed(self, pipe: PanFusionPipeline, quality: str) -> float:
        """A whole call. Where only some steps run, one is still added for the decoding."""
        warm_up = partial(
            self.call,
            pipe,
            num_inference_steps=4 if quality == "published" else 1,
            output_type="latent",
        )
        if quality != "published" or self.steps == STEPS:
            return self.seconds(partial(self.call, pipe, quality=quality), warm_up)
        start = time.perf_counter()
        pipe.decode(torch.randn(1, 4, 64, 128)).cpu()
        some = partial(self.call, pipe, num_inference_steps=self.steps, output_type="latent")
        return time.perf_counter() - start + self.seconds(some, warm_up) * STEPS / self.steps

    def stock(self, dtype: torch.dtype) -> float:
        unused = dict.fromkeys(("text_encoder", "tokenizer", "safety_checker", "feature_extractor"))
        parts = {"unet": self.copy(self.unet, dtype), "vae": self.copy(self.vae, dtype)}
        scheduler = _euler(**CONFIGS["scheduler"])
        pipe = diffusers.StableDiffusionPipeline(**unused, **parts, scheduler=scheduler).to(
            self.device
        )
        pipe.set_progress_bar_config(disable=True)
        call = partial(self.call, pipe, height=512, width=1024, guidance_scale=7.5)
        return self.seconds(
            partial(call, num_inference_steps=20), partial(call, num_inference_steps=1)
        )


def _euler(**config: object) -> diffusers.SchedulerMixin:
    return diffusers.EulerAncestralDiscreteScheduler.from_config(config)


def row(label: str, seconds: float, against: float) -> None:
    print(f"| {label} | {seconds:.3g} | {against / seconds:.2f}x |", flush=True)
    release_memory()


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--steps", type=int, help="how many of the 50 to run (default: 4 on a CPU, else all)"
    )
    parser.add_argument(
        "--rounds", type=int, help="report the median of this many (default: 1 on a CPU, else 3)"
    )
    parser.add_argument(
        "--compile", action="store_true", help="add rows with torch.compile, which takes minutes"
    )
    args = parser.parse_args()
    diffusers.logging.set_verbosity_error()
    device = choose_device(args.device)
    bench = Bench(device, args.steps, args.rounds)
    native = choose_dtype(device)
    dtypes = dict.fromkeys([torch.float32, native])
    print(f"{device}, {torch.get_num_threads()} threads, torch {torch.__version__}\n")
    print("| | seconds | speed |\n| --- | --- | --- |")
    baseline = bench.baseline()
    row("the baseline", baseline, baseline)
    for dtype in dtypes:
        pipe = bench.ours(dtype, diffusers.DDIMScheduler, both=True)
        for quality in ("published", "default", "draft"):
            row(f"both branches, {quality}, {dtype}", bench.timed(pipe, quality), baseline)
    for dtype in dtypes:
        stock = bench.stock(dtype)
        row(f"one branch, diffusers' pipeline, {dtype}", stock, stock)
        pipe = bench.ours(dtype, _euler, both=False, default_steps=20, default_guidance=7.5)
        row(f"one branch, default, {dtype}", bench.timed(pipe, "default"), stock)

    offloads: list[Offload] = ["none", "model"] if device.type == "cuda" else []
    for offload in offloads:
        del pipe
        release_memory()
        torch.cuda.reset_peak_memory_stats(device)
        pipe = bench.ours(native, diffusers.DDIMScheduler, offload, both=True)
        seconds = bench.timed(pipe, "default")
        peak = torch.cuda.max_memory_allocated(device) / 1e9
        row(
            f"both branches, default, offloading {offload}: {peak:.1f} GB without a text encoder",
            seconds,
            baseline,
        )

    pipe = bench.ours(native, diffusers.DDIMScheduler, both=True)
    if args.compile:
        pipe.enable_compile()
        bench.call(pipe, quality="default")
        while pipe.compile_next():
            pass
        for quality in ("published", "default"):
            row(f"both branches, {quality}, compiled", bench.timed(pipe, quality), baseline)
    if device.type == "cuda":  # last, since this has never run
        pipe.enable_cuda_graphs()
        row(
            "both branches, published, with CUDA graphs as well",
            bench.timed(pipe, "published"),
            baseline,
        )


if __name__ == "__main__":
    main()
