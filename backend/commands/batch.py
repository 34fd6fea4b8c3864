"""`panfusion batch`."""

import argparse
import importlib.util
import sys
from typing import Any

from panfusion.errors import PanFusionError

from . import options


def run(args: argparse.Namespace) -> None:
    from ..batch.delivery import Delivery
    from ..batch.rows import read_rows
    from ..request import Request

    if args.ray and importlib.util.find_spec("ray") is None:
        raise PanFusionError("--ray needs Ray: install the 'ray' extra")
    shared = {name: value for name, value in vars(args).items() if name in Request.model_fields and name != "model"}
    model = options.model(args)
    rows = read_rows(args.list, shared, lambda note: print(note, file=sys.stderr), args.encoding)
    delivery = Delivery(args.output, rows, model)
    if args.check:
        for row in rows:
            print(row.summary(escaped=sys.stdout.encoding.lower() != "utf-8"))
        return

    from tqdm import tqdm

    from ..batch import work

    with delivery.open():
        pending = delivery.pending()
        outcomes = work.on_ray(pending, model, args.ray) if args.ray else work.here(pending, model)
        for row, outcome in tqdm(outcomes, total=len(rows), initial=len(rows) - len(pending), unit="panorama"):
            if error := delivery.take(row, outcome):
                tqdm.write(f"line {row.line}: {error}", sys.stderr)
    failed = len(delivery.errors)
    print(f"{len(pending) - failed} made, {len(rows) - len(pending)} already there, {failed} failed: {delivery.sheet}")
    if failed:
        sys.exit(1)


def register(commands: Any) -> None:
    command = commands.add_parser("batch", help="make an HDRI for every row of a list")
    command.set_defaults(run=run)
    command.add_argument("list", type=options.path, help="a .txt, .csv, .tsv or .jsonl file")
    command.add_argument("-o", "--output", type=options.path, required=True, help="the folder to fill")
    command.add_argument("--check", action="store_true", help="print the rows as they are understood, and stop")
    command.add_argument("--ray", metavar="ADDRESS", help="spread the rows over a Ray cluster")
    command.add_argument("--format", choices=["exr", "hdr", "png", "jpg"])
    command.add_argument("--layout", metavar="FILE", type=options.path, help="for the rows that name none")
    command.add_argument("--seed", type=int, help="for the rows that give none (default: from the prompt)")
    options.add_encoding(command)
    options.add_finish(command)
    options.add_sampling(command)
    options.add_model(command)
