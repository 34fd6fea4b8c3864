"""`panfusion serve` and `panfusion pair`."""

import argparse

from panfusion.errors import PanFusionError

from . import options


def _check_port(port: int) -> None:
    if not 0 <= port < 2**16:
        raise PanFusionError(f"a port is a number from 0 to 65535, not {port}")


def serve(args: argparse.Namespace) -> None:
    _check_port(args.port)
    if not (args.quota > 0 and args.idle >= 0):
        raise PanFusionError("--quota must be above 0, and --idle at least 0")
    spec = options.model_spec(args).model_copy(update={"compile": args.compile})
    from ..service import server

    server.serve(
        server.Options(
            spec=spec,
            port=args.port,
            lan=args.lan,
            parent=args.parent,
            quota=args.quota * 1e9,
            idle=args.idle,
        )
    )


def pair(args: argparse.Namespace) -> None:
    _check_port(args.port)
    from ..service import lan

    print(lan.identity(renew=args.new).pairing(args.host or lan.addresses()[0], args.port))


def register(commands: options.Subcommands) -> None:
    command = commands.add_parser("serve", help="run the backend for the add-on")
    command.set_defaults(run=serve)
    options.add_model(command)
    command.add_argument(
        "--port", type=int, default=8765, help="0 takes a free one (default: 8765)"
    )
    command.add_argument(
        "--lan", action="store_true", help="serve the network too, encrypted; see 'panfusion pair'"
    )
    command.add_argument(
        "--quota",
        type=float,
        default=10,
        metavar="GB",
        help="how much disk the results may use (default: 10)",
    )
    command.add_argument(
        "--idle",
        type=float,
        default=300,
        metavar="SECONDS",
        help="unload the model after this long (default: 300)",
    )
    command.add_argument(
        "--compile", action="store_true", help="use torch.compile, in the pauses between jobs"
    )
    command.add_argument("--parent", type=int, metavar="PID", help="stop when this process ends")

    command = commands.add_parser(
        "pair", help="print the secret string that lets an add-on use 'serve --lan'"
    )
    command.set_defaults(run=pair)
    command.add_argument("--port", type=int, default=8765, help="default: 8765")
    command.add_argument(
        "--host", help="this computer's name or address (default: its first address)"
    )
    command.add_argument(
        "--new", action="store_true", help="void earlier strings, from the next 'serve --lan' on"
    )
