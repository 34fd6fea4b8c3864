"""`panfusion evaluate`."""

import argparse
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from panfusion.errors import PanFusionError
from panfusion.models.store import ModelSpec
from panfusion.runtime.files import write

from ..storage.owned_files import OwnedFiles, digest_of, encode_index, listed_in_index
from ..tasks.requests import Request
from ..terminal import Terminal
from . import flags, options
from .train import need_extra

_INDEX = "report.json"
_TABLE = "report.md"
_SHEET = "sheet.jpg"
_SAMPLING = ("quality", "steps", "guidance", "views")  # the options that it shares with a request


def _earlier_report(folder: Path) -> OwnedFiles:
    """It fails if a new report would replace anything else."""
    owned = listed_in_index(
        folder / _INDEX, "evaluation", {"settings", "figures", "caveat"}, (_TABLE, _SHEET)
    )
    for file in (_INDEX, _TABLE, _SHEET):
        owned.check(file)
    return owned


def run(args: argparse.Namespace) -> None:
    need_extra("torchmetrics")
    if not args.data.is_dir():
        raise PanFusionError(f"there is no folder {args.data}")
    if args.count < 2 or args.side < 32:
        raise PanFusionError("--count must be at least 2, and --side at least 32")
    spec = options.model_spec(args)
    args.output.mkdir(parents=True, exist_ok=True)
    _earlier_report(args.output)
    with tempfile.TemporaryDirectory(dir=args.output, prefix=".") as work:
        table = _evaluate(args, spec, Path(work))
    print(table)


def _save(folder: Path, about: dict[str, object], files: dict[str, bytes]) -> None:
    index = encode_index(
        _INDEX, about, {file: digest_of(content) for file, content in files.items()}
    )
    owned = _earlier_report(folder)
    for file, content in (files | {_INDEX: index}).items():
        owned.release(file)
        write(folder / file, content)


def _evaluate(args: argparse.Namespace, spec: ModelSpec, work: Path) -> str:
    """Save the report, and return its table. The data is mapped from files in `work`."""
    import numpy as np

    from panfusion.evaluation import measures, networks, report
    from panfusion.painting.interface import PaintOptions
    from panfusion.training.data import Panoramas, gather

    from ..tasks.model_cache import ModelCache

    models = ModelCache(spec)
    with Terminal() as terminal:
        height = models.prepare(None, terminal).native_size().width // 2
        found = gather(args.data, height, work, "test", args.encoding)
        # Spread over the whole folder, since neighbours in it are often of one place.
        picks = np.sort(np.random.default_rng(0).permutation(len(found))[: args.count])
        data = Panoramas.load([found[index] for index in picks], height, work)
        if len(data) < 2:
            raise PanFusionError(
                f"{args.data} holds one panorama, and the measures need at least two"
            )
        painter = models.prepare(None, terminal, with_room=bool(data.layouts))
    given = {name: getattr(args, name) for name in ("features", "classifier", "clip", "side")}
    choice = networks.Choice(**{name: value for name, value in given.items() if value is not None})
    judge = measures.Judge(data, networks.Networks(choice, models.device))

    sampling = PaintOptions(
        seed=args.seed,
        shared_noise=args.shared_noise,
        **{name: getattr(args, name) for name in _SAMPLING},
    )
    pictures = report.paint(painter, data, sampling)
    reseeded = report.paint(
        painter, data, replace(sampling, seed=args.seed + len(data)), report.SHOWN
    )
    figures = judge.score(pictures, reseeded)

    settings = {
        "model": painter.credits(with_room=False)[0].model,
        "count": len(data),
        "seed": args.seed,
        "num_inference_steps": args.steps,
        "guidance_scale": args.guidance,
        "views": args.views,
        "shared_noise": args.shared_noise,
        "quality": args.quality,
    }
    table = report.table(figures)
    files = {_TABLE: f"{table}\n".encode(), _SHEET: report.sheet(data, pictures, reseeded)}
    _save(args.output, report.as_json(settings | asdict(choice), figures), files)
    return table


def register(commands: options.Subcommands) -> None:
    command = commands.add_parser("evaluate", help="measure a model against real panoramas")
    command.set_defaults(run=run, quality="published")
    command.add_argument(
        "--data", type=flags.path, required=True, help="captioned panoramas that it never saw"
    )
    command.add_argument(
        "-o", "--output", type=flags.path, required=True, help="the folder for the report"
    )
    command.add_argument(
        "--count", type=int, default=1000, help="use at most this many (default: 1000)"
    )
    command.add_argument("--seed", type=int, default=0, help="of the first picture (default: 0)")
    flags.add_flags(command, Request, _SAMPLING)
    command.add_argument(
        "--separate-noise", dest="shared_noise", action="store_false", help="for the views"
    )
    command.add_argument(
        "--features", help="a hub id, a folder, or the paper's 'inception' (default: DINOv2 small)"
    )
    command.add_argument(
        "--classifier", help="the same for the Inception score (default: ResNet-50)"
    )
    command.add_argument("--clip", help="a hub id or a folder (default: the paper's)")
    command.add_argument(
        "--side", type=int, default=224, help="the pixels that the first two see (default: 224)"
    )
    options.add_encoding(command)
    options.add_model(command)
