"""`panfusion explore`."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from panfusion.files import write

from ..scene_folder import check_folder, move_in
from ..startup import importing
from . import options
from .generate import read_request


def run(args: argparse.Namespace) -> None:
    request, paths = read_request(args)
    folder = args.output.resolve()
    check_folder(folder, paths.values())
    model = options.model(args)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial") as work:
        with importing():
            from ..exploring import Exploration
            from ..runner import Runner
            from .terminal import Terminal

        with Terminal() as terminal:
            result = Runner(*model).run(request, terminal, {field: str(path) for field, path in paths.items()})
            assert isinstance(result, Exploration)
            for name, data in result.files():
                write(Path(work, name), data)
        move_in(Path(work), folder, paths.values())
    print(f"{args.output} ({len(result.sights)} positions, seed {request.seed})")


def register(commands: Any) -> None:
    command = commands.add_parser("explore", help="turn a panorama into a 3D scene")
    command.set_defaults(run=run, task="explore")
    command.add_argument("image", type=options.path, metavar="PANORAMA", help="any 2:1 panorama")
    command.add_argument("-o", "--output", type=options.path, required=True, metavar="DIR")
    command.add_argument("--layout", type=options.path, metavar="DISTANCES", help="a 2:1 distance map, as for generate")
    text = "the layout holds everything, so use no depth model"
    command.add_argument("--no-furniture", dest="furniture", action="store_false", help=text)
    command.add_argument(
        "--camera-height", type=float, metavar="METRES", help="the scale, with no layout (default: 1.6)"
    )
    command.add_argument("--step-length", type=float, metavar="METRES", help="default: 0.25")
    command.add_argument("--step-count", type=int, help="in each direction (default: 2)")
    text = "to the right of the middle column (default: 0 90 180 270)"
    command.add_argument("--directions", type=float, nargs="+", metavar="DEGREES", help=text)
    command.add_argument("--outputs", nargs="+", choices=["steps", "mesh", "gaussians"], help="default: all")
    command.add_argument("--size", type=int, help="the width in pixels, to 8192 (default: the panorama's, to 4096)")
    command.add_argument("--prompt", help="what it shows (default: the prompt that it was generated from)")
    command.add_argument("--strength", type=float, help="how freely the model paints what comes into view, up to 1")
    command.add_argument("--seed", type=int, help="default: random")
    options.add_sampling(command)
    options.add_model(command)
