"""The options that several subcommands have."""

import argparse
import os
import re
from pathlib import Path
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def add_device(command: Any) -> None:
    command.add_argument("--device", default="auto", help="auto, cuda, cuda:N, mps or cpu (default: auto)")


def add_encoding(command: Any) -> None:
    command.add_argument("--encoding", help="of text that is not Unicode, such as cp1252 or cp932")


def add_lora(command: Any) -> None:
    command.add_argument("--lora", action="append", default=[], metavar="FILE[:SCALE]", help="may be given again")


def add_model(command: Any) -> None:
    text = "a name from 'panfusion models', a folder, a .safetensors file or a hub id (default: the best installed)"
    command.add_argument("--model", help=text)
    add_lora(command)
    add_device(command)


def add_views(command: Any) -> None:
    text = "run the view branch too, or the panorama branch alone (default: the model's own)"
    command.add_argument("--views", action=argparse.BooleanOptionalAction, help=text)


def add_quality(command: Any, default: str = "default") -> None:
    text = f"published is the model's own sampling, with no shortcuts (default: {default})"
    command.add_argument("--quality", choices=["draft", "default", "published"], help=text)
    command.add_argument("--steps", type=int, help="default: the quality's own")


def add_sampling(command: Any) -> None:
    command.add_argument("--negative-prompt", metavar="TEXT", help="what to steer away from")
    add_quality(command)
    command.add_argument("--guidance", type=float, help="how closely to follow the prompt (default: the model's own)")
    add_views(command)
    command.add_argument("--no-download", dest="download", action="store_false", help="fail rather than download")


def add_finish(command: Any) -> None:
    command.add_argument("--size", type=int, help="the width in pixels, from 64 to 16384")
    command.add_argument("--upscaler", choices=["auto", "neural", "plain"], help="neural is Real-ESRGAN")
    command.add_argument("--detail", type=float, metavar="STRENGTH", help="add detail by tiled diffusion; try 0.3")
    command.add_argument("--no-repair", dest="repair", action="store_false", help="leave the seam and the poles")


def loras(args: argparse.Namespace) -> tuple[Any, ...]:
    from panfusion.models.store import Lora
    from panfusion.weights.faults import shapes

    found = []
    for text in args.lora:
        scaled = None if path(text).exists() else re.fullmatch(r"(.+):(-?\d*\.?\d+)", text)
        found.append(Lora(path=path(scaled[1] if scaled else text).resolve(), scale=float(scaled[2]) if scaled else 1))
        shapes(found[-1].path)
    return tuple(found)


def model(args: argparse.Namespace) -> tuple[str | None, str, tuple[Any, ...]]:
    """A `Runner`'s arguments, checked."""
    if args.model is not None:
        from panfusion.models.choice import find

        find(args.model)
    return args.model, args.device, loras(args) if args.lora else ()
