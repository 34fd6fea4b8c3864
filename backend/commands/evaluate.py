"""`panfusion evaluate`."""

import argparse
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from panfusion.errors import PanFusionError
from panfusion.files import write

from ..owned_files import OwnedFiles, digest_of, encode_index, listed_in_index
from . import options
from .train import need_extra

_INDEX, _TABLE, _SHEET = "report.json", "report.md", "sheet.jpg"


def _earlier_report(folder: Path) -> OwnedFiles:
    """It fails if a new report would replace anything else."""
    owned = listed_in_index(folder / _INDEX, "evaluation", {"settings", "figures", "caveat"}, (_TABLE, _SHEET))
    for file in (_INDEX, _TABLE, _SHEET):
        owned.check(file)
    return owned


def run(args: argparse.Namespace) -> None:
    need_extra("torchmetrics")
    if not args.data.is_dir():
        raise PanFusionError(f"there is no folder {args.data}")
    if args.count < 2 or args.side < 32:
        raise PanFusionError("--count must be at least 2, and --side at least 32")
    name, device, loras = options.model(args)
    args.output.mkdir(parents=True, exist_ok=True)
    _earlier_report(args.output)

    import numpy as np

    from panfusion.evaluation import measures, networks, report
    from panfusion.training.data import Panoramas, gather

    from ..engine import Engine
    from .terminal import Terminal

    engine, given = (
        Engine(device, loras),
        {key: getattr(args, key) for key in ("features", "classifier", "clip", "side")},
    )
    with Terminal() as terminal, tempfile.TemporaryDirectory(dir=args.output, prefix=".") as work:
        engine.use(name, terminal)
        height = engine.pipe.native_height
        found = gather(args.data, height, Path(work), "test", args.encoding)
        # Spread over the whole folder, since neighbours in it are often of one place.
        picks = np.sort(np.random.default_rng(0).permutation(len(found))[: args.count])
        data = Panoramas.load([found[index] for index in picks], height, Path(work))
        if len(data) < 2:
            raise PanFusionError(f"{args.data} holds one panorama, and the measures need at least two")
        engine.use(name, terminal, layout=bool(data.layouts))
        choice = networks.Choice(**{key: value for key, value in given.items() if value is not None})
        judge = measures.Judge(data, networks.Networks(choice, engine.device))
        sampling = {"num_inference_steps": args.steps, "guidance_scale": args.guidance}
        sampling |= {"views": args.views, "shared_noise": args.shared_noise, "quality": args.quality or "published"}
        pictures = report.paint(engine.pipe, data, args.seed, **sampling)
        reseeded = report.paint(engine.pipe, data, args.seed + len(data), report.SHOWN, **sampling)
        figures = judge.score(pictures, reseeded)
        about = {"model": engine.installed and engine.installed.model.name, "count": len(data), "seed": args.seed}
        files = {_TABLE: (report.table(figures) + "\n").encode(), _SHEET: report.sheet(data, pictures, reseeded)}
        digests = {file: digest_of(content) for file, content in files.items()}
        index = encode_index(_INDEX, report.as_json(about | sampling | asdict(choice), figures), digests)
        owned = _earlier_report(args.output)
        for file, content in (files | {_INDEX: index}).items():
            owned.release(file)
            write(args.output / file, content)
        del data, judge  # their files are mapped
    print(report.table(figures))


def register(commands: Any) -> None:
    command = commands.add_parser("evaluate", help="measure a model against real panoramas")
    command.set_defaults(run=run)
    command.add_argument("--data", type=options.path, required=True, help="captioned panoramas that it never saw")
    command.add_argument("-o", "--output", type=options.path, required=True, help="the folder for the report")
    command.add_argument("--count", type=int, default=1000, help="use at most this many (default: 1000)")
    command.add_argument("--seed", type=int, default=0)
    options.add_quality(command, "published")
    command.add_argument("--guidance", type=float, help="default: the model's own")
    options.add_views(command)
    command.add_argument("--separate-noise", dest="shared_noise", action="store_false", help="for the views")
    command.add_argument("--features", help="a hub id, a folder, or the paper's 'inception' (default: DINOv2 small)")
    command.add_argument("--classifier", help="the same for the Inception score (default: ResNet-50)")
    command.add_argument("--clip", help="a hub id or a folder (default: the paper's)")
    command.add_argument("--side", type=int, default=224, help="the pixels that the first two see (default: 224)")
    options.add_encoding(command)
    options.add_model(command)
