"""The `panfusion` command."""

import sys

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
        sys.exit("panfusion: the computer ran out of memory; close other programs, or ask for a smaller size")
    except KeyboardInterrupt:
        sys.exit(130)
