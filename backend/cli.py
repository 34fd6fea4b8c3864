"""The `panfusion` command. Each subcommand imports what it needs, so that help and refusals come at once."""

import argparse
import importlib.util
import os
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

import panfusion
from panfusion.errors import PanFusionError


def _check_output(output: Path, layout: Path | None) -> None:
    if output.is_dir():
        raise PanFusionError(f"cannot write {output}: it is a folder")
    if output.suffix.lower() != ".exr":
        raise PanFusionError(f"cannot write {output}: the result is an EXR, so its name must end in .exr")
    if output.exists() and layout is not None and output.samefile(layout):
        raise PanFusionError(f"cannot write {output}: it is the layout")
    if output.exists() and not (output.is_file() and os.access(output, os.W_OK)):
        raise PanFusionError(f"cannot write {output}: it is read-only or not a plain file")
    try:
        tempfile.TemporaryFile(dir=output.resolve().parent).close()
    except OSError as error:
        raise PanFusionError(f"cannot write {output}: {error.strerror}") from error


def _read_layout(path: Path) -> bytes:
    from panfusion.files import decode_layout, muted

    from .request import MAX_LAYOUT_BYTES

    try:
        if path.stat().st_size > MAX_LAYOUT_BYTES:
            raise PanFusionError(f"cannot use {path}: a layout may be {MAX_LAYOUT_BYTES // 2**20} MiB at most")
        data = path.read_bytes()
    except OSError as error:
        raise PanFusionError(f"cannot read {path}: {error.strerror}") from error
    with muted(1), muted(2):  # OpenEXR prints its own account of a damaged file
        decode_layout(data, str(path))
    return data


def generate(args: argparse.Namespace) -> None:
    from pydantic import ValidationError

    from .request import Request, describe

    given = {name: value for name, value in vars(args).items() if name in Request.model_fields and value is not None}
    try:
        request = Request(**given)
    except ValidationError as error:
        raise PanFusionError(describe(error.errors())) from error
    if args.layout_file is not None:
        request = request.model_copy(update={"layout": _read_layout(args.layout_file)})
    _check_output(args.output, args.layout_file)

    from tqdm import tqdm

    from panfusion.files import atomic

    from .runner import Runner

    runner = Runner(args.model, args.device)
    with tqdm(desc="Loading", unit="step", leave=False) as bar:

        def progress(done: int, total: int) -> None:
            if done == 0:
                bar.set_description("Generating", refresh=False)
                bar.reset(total)
            bar.update(done - bar.n)

        exr = runner.run(request, progress)
    with atomic(args.output) as path:
        path.write_bytes(exr)
    print(f"{args.output} (seed {request.seed})")


def serve(args: argparse.Namespace) -> None:
    if not 0 <= args.port < 2**16:
        raise PanFusionError(f"a port is a number from 0 to 65535, not {args.port}")
    from . import server
    from .runner import Runner

    server.serve(Runner(args.model, args.device), args.port, args.parent)


def train(args: argparse.Namespace) -> None:
    if importlib.util.find_spec("bpy") is None:
        raise PanFusionError("the training data is rendered with bpy: install the 'train' extra, on Python 3.11")
    work = args.work / args.recipe
    for folder in (args.output, work):
        folder.mkdir(parents=True, exist_ok=True)
    from panfusion.hardware import choose_device
    from panfusion.training.starter import RECIPES, train_starter

    train_starter(RECIPES[args.recipe], work, args.output, choose_device(args.device))
    print(args.output)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="panfusion", description="HDR panoramas from a sentence and a room.")
    parser.add_argument("--version", action="version", version=panfusion.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    device = _Parser(add_help=False)
    device.add_argument("--device", default="auto", help="auto, cuda, cuda:N, mps or cpu (default: auto)")
    model = _Parser(add_help=False, parents=[device])
    model.add_argument("--model", default="starter", help="a model folder or hub id (default: starter)")

    command = commands.add_parser("generate", parents=[model], help="make one HDRI")
    command.set_defaults(run=generate)
    command.add_argument("prompt", help="the place, such as 'a sunlit loft'")
    command.add_argument("-o", "--output", type=_path, required=True, help="the EXR to write")
    command.add_argument(
        "--layout",
        dest="layout_file",
        metavar="FILE",
        type=_path,
        help="a 2:1 distance map: EXR or .npy in metres, or 16-bit PNG in millimetres",
    )
    command.add_argument("--negative-prompt", metavar="TEXT", help="what to steer away from")
    command.add_argument("--seed", type=int, help="default: random")
    command.add_argument("--size", type=int, help="the width in pixels, from 64 to 8192 (default: 1024)")
    command.add_argument("--steps", type=int, help="default: the model's own")
    command.add_argument("--guidance", type=float, help="how closely to follow the prompt (default: the model's own)")
    command.add_argument("--no-views", dest="views", action="store_false", help="run the panorama branch alone")

    command = commands.add_parser("serve", parents=[model], help="run the backend for the add-on")
    command.set_defaults(run=serve)
    command.add_argument("--port", type=int, default=8765, help="0 takes a free one (default: 8765)")
    command.add_argument("--parent", type=int, metavar="PID", help="stop when this process ends")

    command = commands.add_parser("train", parents=[device], help="render scenes and train the starter model")
    command.set_defaults(run=train)
    command.add_argument("--recipe", choices=["starter", "smoke"], required=True, help="smoke only tries every stage")
    command.add_argument("-o", "--output", type=_path, required=True, help="the model folder to write")
    command.add_argument("--work", type=_path, default=Path("runs"), help="holds data and checkpoints (default: runs)")
    return parser


def main() -> None:
    args = _parser().parse_args()
    try:
        args.run(args)
    except (PanFusionError, OSError) as error:
        sys.exit("panfusion: " + " ".join(str(error).split()))
    except KeyboardInterrupt:
        sys.exit(130)
