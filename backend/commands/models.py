"""`panfusion models`."""

import argparse
import json

from panfusion.errors import PanFusionError

from ..tasks.validation import build
from ..terminal import JsonProgress, Terminal
from . import options


def show(args: argparse.Namespace) -> None:
    from panfusion.models import choice
    from panfusion.runtime import hardware

    machine = hardware.describe(hardware.choose_device(args.device))
    models = choice.listing(machine)
    if args.json:
        print(json.dumps([model.model_dump() for model in models]))
        return
    rows = [("name", "state", "GB", f"fits this {machine.name}", "licence")]
    for one in models:
        state = "to download" if one.downloadable else "to import"
        if one.installed:
            state = "installed"
        if one.default:
            state += ", default"
        rows.append((one.name, state, f"{one.gigabytes:g}", one.fits, one.licence))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(
        "\nGet one with 'panfusion models download NAME', or your own with 'panfusion models "
        "import FILE'."
    )


def download(args: argparse.Namespace) -> None:
    from panfusion.models import catalogue, choice, install

    for found in [choice.find(name) for name in args.names]:
        with JsonProgress() if args.json else Terminal() as terminal:
            model = install.ensure(found, terminal).model
            depth = choice.find_depth(model.family) if model.name in catalogue.CATALOGUE else None
            if depth is not None:  # an earlier download may have broken off before it
                install.ensure(depth, terminal)
        print(f"{model.name} is installed")


def import_model(args: argparse.Namespace) -> None:
    from panfusion.models import catalogue, install

    if args.width is not None and args.width % 128:
        raise PanFusionError(f"width: it must be a multiple of 128, not {args.width}")
    template = (
        args.trigger
        if args.trigger is None or "{prompt}" in args.trigger
        else args.trigger + ", {prompt}"
    )
    given = {
        name: getattr(args, name) for name in ("scheduler", "prediction_type", "steps", "guidance")
    }
    height = args.width and args.width // 2
    sampling = build(
        catalogue.Sampling, template=template, negative=args.negative_prompt, height=height, **given
    )
    loras = options.loras(args)
    with JsonProgress() if args.json else Terminal() as terminal:
        installed = install.import_model(
            args.source,
            terminal,
            name=args.name,
            base=args.base,
            loras=loras,
            sampling=sampling,
            licence=args.licence,
        )
    print(f"{installed.model.name} is installed")


def remove(args: argparse.Namespace) -> None:
    from panfusion.models import store

    for name in args.names:
        store.remove(name)
        print(f"{name} is removed")


def register(commands: options.Subcommands) -> None:
    parent = commands.add_parser("models", help="list, download, import and remove models")
    actions = parent.add_subparsers(metavar="ACTION")
    for command in (
        parent,
        actions.add_parser("list", help="what there is, and what fits this machine (the default)"),
    ):
        command.set_defaults(run=show)
        command.add_argument("--json", action="store_true", help="for programs")
        options.add_device(command)
    json_progress = "report progress as lines of JSON, for programs"

    command = actions.add_parser("download", help="fetch models by name or hub id")
    command.set_defaults(run=download)
    command.add_argument("names", metavar="NAME", nargs="+")
    command.add_argument("--json", action="store_true", help=json_progress)

    command = actions.add_parser("remove", help="delete models")
    command.set_defaults(run=remove)
    command.add_argument("names", metavar="NAME", nargs="+")

    command = actions.add_parser("import", help="give a name and settings to your own model")
    command.set_defaults(run=import_model)
    command.add_argument("--json", action="store_true", help=json_progress)
    command.add_argument(
        "source", help="the authors' checkpoint, a .safetensors file, a folder, a hub id or a name"
    )
    command.add_argument("--name", help="default: from the source")
    command.add_argument(
        "--base", help="a folder or hub id with the checkpoint's configs (default: SD 2 base)"
    )
    options.add_lora(command)
    command.add_argument(
        "--trigger", metavar="WORDS", help="go before every prompt, or around '{prompt}'"
    )
    command.add_argument("--negative-prompt", metavar="TEXT")
    command.add_argument("--width", type=int, help="of the panoramas that it paints")
    command.add_argument("--steps", type=int)
    command.add_argument("--guidance", type=float)
    command.add_argument("--scheduler", choices=["ddim", "euler", "euler-a", "dpm++"])
    command.add_argument("--prediction-type", choices=["epsilon", "v_prediction"])
    command.add_argument(
        "--licence", "--license", metavar="TEXT", help="what results are to record"
    )
