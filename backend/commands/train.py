"""`panfusion train`."""

import argparse
import importlib.util
from pathlib import Path
from typing import Any

from panfusion.errors import PanFusionError

from . import options


def _train_range(args: argparse.Namespace, work: Path) -> None:
    from panfusion.formats.pictures import decode_picture
    from panfusion.hardware import choose_device
    from panfusion.training.hdr import RANGE, train_range

    paths = sorted(path for path in args.data.iterdir() if path.suffix.lower() in (".exr", ".hdr"))
    hdris = {path.stem: decode_picture(path.read_bytes(), str(path), panorama=True).linear for path in paths}
    train_range(hdris, RANGE, work, args.output / "range.safetensors", choose_device(args.device))


def run(args: argparse.Namespace) -> None:
    if (args.recipe == "range") != (args.data is not None):
        raise PanFusionError("the range recipe, and no other, takes --data: a folder of HDRIs")
    if args.recipe != "range" and importlib.util.find_spec("bpy") is None:
        raise PanFusionError("the training data is rendered with bpy: install the 'train' extra, on Python 3.11")
    work = args.work / args.recipe
    for folder in (args.output, work):
        folder.mkdir(parents=True, exist_ok=True)
    if args.recipe == "range":
        _train_range(args, work)
    else:
        from panfusion.hardware import choose_device
        from panfusion.training.starter import RECIPES, train_starter

        train_starter(RECIPES[args.recipe], work, args.output, choose_device(args.device))
    print(args.output)


def register(commands: Any) -> None:
    command = commands.add_parser("train", help="train the starter model, or the network that recovers the range")
    command.set_defaults(run=run)
    command.add_argument("--recipe", choices=["starter", "smoke", "range"], required=True, help="smoke is a quick try")
    command.add_argument("--data", type=options.path, help="for the range recipe, a folder of HDRIs")
    command.add_argument("-o", "--output", type=options.path, required=True, help="the folder to write")
    command.add_argument("--work", type=options.path, default=Path("runs"), help="for checkpoints (default: runs)")
    options.add_device(command)
