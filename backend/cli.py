"""The `panfusion` command."""

import io
import sys

import panfusion
from panfusion.errors import PanFusionError

from .commands import batch, evaluate, explore, generate, models, serve, train
from .commands.options import Parser


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, it has a code page that lacks most letters
            stream.reconfigure(errors="backslashreplace")
    parser = Parser(prog="panfusion", description="HDR panoramas from a sentence and a room.")
    parser.add_argument("--version", action="version", version=panfusion.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (generate, explore, batch, models, serve, train, evaluate):
        module.register(commands)
    args = parser.parse_args()
    try:
        args.run(args)
    except (PanFusionError, OSError) as error:
        sys.exit("panfusion: " + " ".join(str(error).split()))
    except MemoryError:
        sys.exit("panfusion: the computer ran out of memory; close other programs, or ask for a smaller size")
    except KeyboardInterrupt:
        sys.exit(130)
