"""Measures time against quality on the starter, for each shortcut.

    python -m benchmarks.curve [--work runs/starter] [--plot docs/images/curve.png]

The scenes and the measures are those of starter.py. Each way's figures are kept under `--work`, so a run resumes, and
several at once share the work. The times are taken at the end, one way after another.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import diffusers
from filelock import FileLock, Timeout

from benchmarks.starter import attributes, train_judges, unseen
from panfusion import models
from panfusion.evaluation.measures import Judge
from panfusion.evaluation.networks import Choice, Networks
from panfusion.evaluation.report import paint
from panfusion.files import write
from panfusion.quality import QUALITIES, Quality

DEFAULT = QUALITIES["default"]  # by name, the starter would decline its shortcuts
WAYS: dict[str, dict[str, Any]] = {
    "published": {},
    "published, other seeds": {"seed": 1000},
    "published, third seeds": {"seed": 2000},
    "default": {"quality": DEFAULT},
    "default, other seeds": {"quality": DEFAULT, "seed": 1000},
    "draft": {"quality": "draft"},
    "4 steps": {"quality": Quality(steps=4, guided=0.5)},
    "published, reusing deep features": {"quality": Quality(reuse=2)},
    "50 DDIM steps": {"ddim": True},
    "50 DDIM steps, other seeds": {"ddim": True, "seed": 1000},
    "default, in place of DDIM": {"ddim": True, "quality": DEFAULT},
    "default, in place of DDIM, other seeds": {"ddim": True, "quality": DEFAULT, "seed": 1000},
    "both branches, published": {"views": True},
    "both branches, default": {"views": True, "quality": DEFAULT},
    "both branches, default, views for half": {"views": True, "quality": Quality(steps=12, guided=0.5, views=0.5)},
}
SHOWN = {
    "Fréchet distance, panoramas": ".0f",
    "Fréchet distance, 20 random views": ".0f",
    "FAED": ".2f",
    "Inception score, 8 horizon views": ".1f",
    "prompt adherence": ".1%",
    "layout adherence": ".1%",
}
TIMED = 12  # pictures


def painted(pipe: Any, data: Any, count: int | None = None, seed: int = 0, ddim: bool = False, **options: Any) -> Any:
    """With `ddim`, the starter stands in for a model whose own sampling is the paper's."""
    own, steps = pipe.scheduler, pipe.config.default_steps
    if ddim:
        shared = (
            "beta_start",
            "beta_end",
            "beta_schedule",
            "prediction_type",
            "rescale_betas_zero_snr",
            "timestep_spacing",
        )
        pipe.scheduler = diffusers.DDIMScheduler(**{key: own.config[key] for key in shared}, clip_sample=False)
        pipe.register_to_config(default_steps=50)
    pictures = paint(pipe, data, seed, count, **options)
    pipe.scheduler = own
    pipe.register_to_config(default_steps=steps)
    return pictures


def plot(rows: dict[str, dict[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.6), layout="constrained")
    for axes, measure in zip(figure.subplots(1, 2), ("Fréchet distance, 20 random views", "FAED"), strict=True):
        noise = [row[measure] for name, row in rows.items() if WAYS[name].keys() <= {"seed"}]
        axes.axhspan(min(noise), max(noise), color="0.88", label="published, three sets of seeds")
        curve = [rows[name] for name in ("4 steps", "draft", "default", "published")]
        axes.plot([row["seconds"] for row in curve], [row[measure] for row in curve], "C0")
        for number, (name, row) in enumerate(rows.items(), 1):
            axes.plot(row["seconds"], row[measure], "C1o" if "both" in name else "C0o", markersize=11)
            axes.text(row["seconds"], row[measure], str(number), color="white", size=7, ha="center", va="center")
        axes.set(xscale="log", xlabel="seconds a picture, on the starter", title=f"{measure}: lower is better")
        axes.set_xticks([0.1, 0.2, 0.5, 1], ["0.1", "0.2", "0.5", "1"])
        axes.minorticks_off()
    axes.legend(frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/starter"))
    parser.add_argument("--plot", type=Path, help="draw the curve to this file; it needs matplotlib")
    args = parser.parse_args()
    pipe: Any = models.load("starter")
    pipe.set_progress_bar_config(disable=True)
    (data, stated), judges = unseen(args.work), None
    (args.work / "curve").mkdir(exist_ok=True)
    files = {name: args.work / "curve" / f"{name}.json" for name in WAYS}
    for name, file in files.items():
        try:
            lock = FileLock(file.with_suffix(".lock")).acquire(blocking=False)
        except Timeout:
            continue
        with lock:
            if not file.exists():
                judges = judges or (
                    train_judges(args.work / "data"),
                    Judge(data, Networks(Choice(side=112), pipe.device)),
                )
                pictures = painted(pipe, data, **WAYS[name])
                row = {figure.name: figure.value for figure in judges[1].score(pictures, pictures[:1])}
                write(file, json.dumps(row | {"attributes": attributes(judges[0], pictures, stated)}).encode())
    if not all(map(Path.exists, files.values())):
        return  # another run is still at work, and will report

    rows = {name: json.loads(file.read_bytes()) for name, file in files.items()}
    print("| | | seconds |", " | ".join(SHOWN), "| attributes |")
    for number, (name, row) in enumerate(rows.items(), 1):
        painted(pipe, data, 1, **WAYS[name])
        start, _ = time.perf_counter(), painted(pipe, data, TIMED, **WAYS[name])
        row["seconds"] = (time.perf_counter() - start) / TIMED
        figures = " | ".join(format(row[measure], form) for measure, form in SHOWN.items())
        print(f"| {number} | {name} | {row['seconds']:.2f} | {figures} | {row['attributes'].partition(':')[0]} |")
    if args.plot:
        plot(rows, args.plot)


if __name__ == "__main__":
    main()
