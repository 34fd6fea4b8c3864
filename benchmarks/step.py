"""Times a guided step beside the stock fp32 UNet calls inside it: 40 views and 2 panoramas.

    python benchmarks/step.py [--device auto] [--rounds 3]

It runs on the stand-in weights of the parity tests. The two sides take turns, and medians are reported. Our step is
a whole four-step pipeline call divided by four, so it includes merging the LoRAs and the scheduler.
"""

import argparse
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from panfusion import PanFusionPipeline
from panfusion.hardware import choose_device, choose_dtype

STEPS = 4


def seconds(work: Callable[[], torch.Tensor]) -> float:
    start = time.perf_counter()
    work().cpu()  # waits for the device
    return time.perf_counter() - start


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    device = choose_device(args.device)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        runpy.run_path(str(Path(__file__).parent.parent / "tests/reference/standin.py"))["write"](folder)
        pipes = {
            dtype: PanFusionPipeline.from_single_file(folder / "last.ckpt", folder / "base", dtype).to(device)
            for dtype in dict.fromkeys([torch.float32, choose_dtype(device)])
        }
    unet, text = pipes[torch.float32].unet, torch.randn(40, 77, 48, device=device)
    views, panoramas = torch.randn(40, 4, 32, 32, device=device), torch.randn(2, 4, 64, 128, device=device)

    def stock() -> torch.Tensor:
        for _ in range(STEPS):
            unet(views, 501, text)
            last = unet(panoramas, 501, text[:2]).sample
        return last

    def ours(pipe: Any) -> Callable[[], torch.Tensor]:
        pipe.set_progress_bar_config(disable=True)
        given = {"prompt_embeds": text[:1], "negative_prompt_embeds": text[1:2], "output_type": "latent"}
        return lambda: pipe(num_inference_steps=STEPS, **given).images

    sides = {"stock UNet calls, fp32": stock} | {f"PanFusion, {dtype}": ours(pipe) for dtype, pipe in pipes.items()}
    first, *rounds = [[seconds(work) / STEPS for work in sides.values()] for _ in range(args.rounds + 1)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print(f"{device}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    for label, median, cold in zip(sides, medians, first, strict=True):
        print(f"{label:28} {median:6.3f} s a step  {median / medians[0]:.2f}x   (first call: {cold:.3f} s a step)")


if __name__ == "__main__":
    main()
