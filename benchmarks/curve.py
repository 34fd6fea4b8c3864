"""Measures time against quality on the starter, for each shortcut.

    python -m benchmarks.curve [--work runs/starter] [--plot docs/images/curve.png]

The measures are those of `panfusion evaluate --side 112`, and starter.py's judge of attributes.
Each way's figures are kept under `--work`, so a run resumes, and several at once share the work.
The times are taken at the end, one way after another.
"""

import argparse
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TypedDict

import diffusers
import numpy as np
from filelock import FileLock, Timeout

from benchmarks.starter import attributes, train_judges, unseen
from panfusion.evaluation.measures import Judge
from panfusion.evaluation.networks import Choice, Networks
from panfusion.evaluation.report import paint
from panfusion.models.store import ModelSpec, records
from panfusion.painting.interface import PaintOptions
from panfusion.painting.stable_diffusion import StableDiffusionPainter
from panfusion.quality import QUALITIES, Quality
from panfusion.runtime.files import write
from panfusion.runtime.monitor import Monitor
from panfusion.training.data import Panoramas


@dataclass(frozen=True)
class Way:
    # Never by name, or the starter would decline the shortcuts.
    quality: Quality = QUALITIES["published"]
    seed: int = 0
    views: bool = False
    shared_noise: bool = True
    ddim: bool = False  # the starter stands in for a model whose own sampling is the paper's


class Measured(TypedDict):
    figures: dict[str, float]
    attributes: str


DEFAULT = QUALITIES["default"]
WAYS = {
    "published": Way(),
    "published, other seeds": Way(seed=1000),
    "default": Way(DEFAULT),
    "draft": Way(QUALITIES["draft"]),
    "4 steps": Way(Quality(steps=4, guided=0.5)),
    "published, reusing deep features": Way(Quality(reuse=2)),
    "50 DDIM steps": Way(ddim=True),
    "default, in place of DDIM": Way(DEFAULT, ddim=True),
    "both branches, published": Way(views=True),
    "both branches, default": Way(DEFAULT, views=True),
    "both branches, separate noise": Way(views=True, shared_noise=False),
}
SHOWN = {
    "Fréchet distance, panoramas": ".0f",
    "Fréchet distance, 20 random views": ".0f",
    "FAED": ".2f",
    "Inception score, 8 horizon views": ".1f",
    "prompt adherence": ".1%",
    "layout adherence": ".1%",
}
NOISE_SCHEDULE = (
    "beta_start",
    "beta_end",
    "beta_schedule",
    "prediction_type",
    "rescale_betas_zero_snr",
    "timestep_spacing",
)
TIMED = 12  # pictures


def painted(
    painter: StableDiffusionPainter, data: Panoramas, way: Way, count: int | None = None
) -> np.ndarray:
    pipe = painter.pipe
    own_scheduler = pipe.scheduler
    own_steps = pipe.config.default_steps
    if way.ddim:
        shared = {key: own_scheduler.config[key] for key in NOISE_SCHEDULE}
        pipe.scheduler = diffusers.DDIMScheduler(**shared, clip_sample=False)
        pipe.register_to_config(default_steps=50)
    options = PaintOptions(
        seed=way.seed, quality=way.quality, views=way.views, shared_noise=way.shared_noise
    )
    pictures = paint(painter, data, options, count)
    pipe.scheduler = own_scheduler
    pipe.register_to_config(default_steps=own_steps)
    return pictures


def plot(rows: dict[str, Measured], seconds: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.6), layout="constrained")
    for axes, measure in zip(
        figure.subplots(1, 2), ("Fréchet distance, 20 random views", "FAED"), strict=True
    ):
        values = {name: row["figures"][measure] for name, row in rows.items()}
        noise = sorted([values["published"], values["published, other seeds"]])
        axes.axhspan(*noise, color="0.88", label="published, two sets of seeds")
        curve = ("4 steps", "draft", "default", "published")
        axes.plot([seconds[name] for name in curve], [values[name] for name in curve], "C0")
        for number, (name, way) in enumerate(WAYS.items(), 1):
            axes.plot(seconds[name], values[name], "C1o" if way.views else "C0o", markersize=11)
            axes.text(
                seconds[name],
                values[name],
                str(number),
                color="white",
                size=7,
                ha="center",
                va="center",
            )
        axes.set(
            xscale="log",
            xlabel="seconds a picture, on the starter",
            title=f"{measure}: lower is better",
        )
        axes.set_xticks([0.1, 0.2, 0.5, 1], ["0.1", "0.2", "0.5", "1"])
        axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(path)


def report(
    painter: StableDiffusionPainter, data: Panoramas, rows: dict[str, Measured]
) -> dict[str, float]:
    """Print the table, and return each way's seconds for a picture."""
    seconds = {}
    print("| | | seconds |", " | ".join(SHOWN), "| attributes |")
    for number, (name, row) in enumerate(rows.items(), 1):
        painted(painter, data, WAYS[name], count=1)
        start = time.perf_counter()
        painted(painter, data, WAYS[name], count=TIMED)
        seconds[name] = (time.perf_counter() - start) / TIMED
        figures = " | ".join(
            format(row["figures"][measure], form) for measure, form in SHOWN.items()
        )
        print(f"| {number} | {name} | {seconds[name]:.2f} | {figures} | {row['attributes']} |")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/starter"))
    parser.add_argument(
        "--plot", type=Path, help="draw the curve to this file; it needs matplotlib"
    )
    args = parser.parse_args()
    painter = StableDiffusionPainter(records()["starter"], ModelSpec())
    painter.prepare(Monitor())
    data, stated = unseen(args.work)
    classifiers = cache(partial(train_judges, args.work / "data"))
    judge = cache(lambda: Judge(data, Networks(Choice(side=112), painter.pipe.device)))

    (args.work / "curve").mkdir(exist_ok=True)
    files = {name: args.work / "curve" / f"{name}.json" for name in WAYS}
    for name, file in files.items():
        with suppress(Timeout), FileLock(file.with_suffix(".lock")).acquire(blocking=False):
            if not file.exists():
                pictures = painted(painter, data, WAYS[name])
                figures = {
                    figure.name: figure.value for figure in judge().score(pictures, pictures[:1])
                }
                write(
                    file,
                    json.dumps(
                        {
                            "figures": figures,
                            "attributes": attributes(classifiers(), pictures, stated),
                        }
                    ).encode(),
                )
    if not all(map(Path.exists, files.values())):
        return  # another run is still at work, and will report

    rows = {name: json.loads(file.read_bytes()) for name, file in files.items()}
    seconds = report(painter, data, rows)
    if args.plot:
        plot(rows, seconds, args.plot)


if __name__ == "__main__":
    main()
