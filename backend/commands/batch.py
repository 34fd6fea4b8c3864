"""`panfusion batch`."""

import argparse
import importlib.util
import sys

from tqdm import tqdm

from panfusion.errors import PanFusionError

from ..tasks.options import Offer, fields_marked
from ..tasks.requests import GenerateRequest
from . import flags, options


def run(args: argparse.Namespace) -> None:
    from ..batch.delivery import Delivery
    from ..batch.rows import read_rows
    from ..batch.work import make_here

    if args.ray and importlib.util.find_spec("ray") is None:
        raise PanFusionError("--ray needs Ray: install the 'ray' extra")
    spec = options.model_spec(args)
    shared = options.request_options(args, GenerateRequest)
    rows = read_rows(args.list, shared, lambda note: print(note, file=sys.stderr), args.encoding)
    delivery = Delivery(args.output, rows, spec)
    if args.check:
        for row in rows:
            print(row.summary(escaped=sys.stdout.encoding.lower() != "utf-8"))
        return

    with delivery.open():
        pending = delivery.pending()
        if args.ray:
            from ..batch.cluster import make_on_ray

            outcomes = make_on_ray(pending, spec, args.ray)
        else:
            outcomes = make_here(pending, spec)
        for row, outcome in tqdm(
            outcomes, total=len(rows), initial=len(rows) - len(pending), unit="panorama"
        ):
            delivery.take(row, outcome)
            if row.line in delivery.errors:
                tqdm.write(f"line {row.line}: {delivery.errors[row.line]}", sys.stderr)
    failed = len(delivery.errors)
    print(
        f"{len(pending) - failed} made, {len(rows) - len(pending)} already there, {failed} "
        f"failed: {delivery.sheet}"
    )
    if failed:
        sys.exit(1)


def register(commands: options.Subcommands) -> None:
    columns = fields_marked(GenerateRequest, Offer.BATCH_COLUMN)
    command = commands.add_parser(
        "batch",
        help="make an HDRI for every row of a list",
        epilog=(
            f"A list can have the columns name, {', '.join(columns)}. They override the options. "
            "A row with no seed gets one from its prompt."
        ),
    )
    command.set_defaults(run=run)
    command.add_argument("list", type=flags.path, help="a .txt, .csv, .tsv or .jsonl file")
    command.add_argument(
        "-o", "--output", type=flags.path, required=True, help="the folder to fill"
    )
    command.add_argument(
        "--check", action="store_true", help="print the rows as they are understood, and stop"
    )
    command.add_argument("--ray", metavar="ADDRESS", help="spread the rows over a Ray cluster")
    options.add_encoding(command)
    flags.add_flags(command, GenerateRequest, fields_marked(GenerateRequest, Offer.BATCH_FLAG))
    options.add_model(command)
