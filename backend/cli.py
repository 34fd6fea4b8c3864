"""The `panfusion` command."""

import atexit
import os
import sys
from contextlib import suppress

import panfusion
from panfusion.errors import PanFusionError

from .commands import batch, evaluate, explore, generate, models, serve, train
from .commands.options import Parser
from .startup import tolerate_any_text


def main() -> None:
    tolerate_any_text()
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
        sys.exit(
            "panfusion: the computer ran out of memory; "
            "close other programs, or ask for a smaller size"
        )
    except KeyboardInterrupt:
        sys.exit(130)


def command() -> None:
    """`main`, as a whole process.

    It skips the seconds that Python takes to free PyTorch's objects at its end.
    """
    status = 1

    @atexit.register  # before the libraries register theirs, so that it runs after them
    def leave() -> None:
        with suppress(OSError):  # the reader has gone
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(status)

    try:
        main()
        status = 0
    except SystemExit as end:
        status = 1 if isinstance(end.code, str) else end.code or 0
        raise
