"""`panfusion explore`."""

import argparse
import tempfile
from pathlib import Path

from panfusion.runtime.files import write

from ..storage.scene_folder import check_folder, move_in
from ..tasks.requests import ExploreRequest
from ..terminal import Terminal
from . import flags, options
from .task import read_task


def run(args: argparse.Namespace) -> None:
    task = read_task(args)
    folder = args.output.resolve()
    check_folder(folder, task.paths.values())
    spec = options.model_spec(args)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial") as work:
        with Terminal() as terminal:
            result = task.run(spec, terminal)
            from ..tasks.exploration import Exploration

            assert isinstance(result, Exploration)
            for name, data in result.files():
                write(Path(work, name), data)
        move_in(Path(work), folder, task.paths.values())
    print(f"{args.output} ({len(result.sights)} positions, seed {task.request.seed})")


def register(commands: options.Subcommands) -> None:
    command = commands.add_parser("explore", help="turn a panorama into a 3D scene")
    command.set_defaults(run=run, request_kind=ExploreRequest)
    command.add_argument(
        "-o", "--output", type=flags.path, required=True, metavar="DIR", help="the folder to fill"
    )
    flags.add_flags(command, ExploreRequest)
    options.add_model(command)
