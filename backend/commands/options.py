"""The options that several subcommands have, and that are no part of a request."""

import argparse
import re
from typing import NoReturn, TypeAlias

from panfusion.models.store import Lora, ModelSpec

from ..tasks.requests import Request
from .flags import path


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


Subcommands: TypeAlias = "argparse._SubParsersAction[Parser]"


def add_device(command: Parser) -> None:
    command.add_argument(
        "--device", default="auto", help="auto, cuda, cuda:N, mps or cpu (default: auto)"
    )


def add_encoding(command: Parser) -> None:
    command.add_argument("--encoding", help="of text that is not Unicode, such as cp1252 or cp932")


def add_lora(command: Parser) -> None:
    command.add_argument(
        "--lora",
        action="append",
        default=[],
        metavar="FILE[:SCALE]",
        help="a LoRA to add; it can be repeated",
    )


def add_model(command: Parser) -> None:
    command.add_argument(
        "--model",
        dest="model_name",
        metavar="MODEL",
        help=(
            "a name from 'panfusion models', a folder, a .safetensors file or a hub id (default: "
            "the best installed)"
        ),
    )
    add_lora(command)
    add_device(command)


def _read_lora(text: str) -> Lora:
    from panfusion.loaders.faults import check_safetensors

    scaled = (
        None if path(text).exists() else re.fullmatch(r"(?P<file>.+):(?P<scale>-?\d*\.?\d+)", text)
    )
    if scaled is None:
        lora = Lora(path=path(text).resolve())
    else:
        lora = Lora(path=path(scaled["file"]).resolve(), scale=float(scaled["scale"]))
    check_safetensors(lora.path)
    return lora


def loras(args: argparse.Namespace) -> tuple[Lora, ...]:
    return tuple(map(_read_lora, args.lora))


def model_spec(args: argparse.Namespace) -> ModelSpec:
    """It fails if there is no such model or LoRA."""
    if args.model_name is not None:
        from panfusion.models.choice import find

        find(args.model_name)
    return ModelSpec(name=args.model_name, loras=loras(args), device=args.device)


def request_options(args: argparse.Namespace, kind: type[Request]) -> dict[str, object]:
    """The flags that were given. Files are still paths."""
    return {
        name: value
        for name, value in vars(args).items()
        if name in kind.model_fields and value is not None
    }
