"""A command's flags, made from the fields of a request."""

import argparse
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args, get_origin

from annotated_types import Ge, Gt, Le
from pydantic.fields import FieldInfo

from ..tasks.options import Metavar, Offer, plain_type
from ..tasks.requests import Request


def path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _help(field: FieldInfo, default: object) -> str:
    """The description, then the range and the default."""
    limits = []
    for limit in field.metadata:
        match limit:
            case Ge(ge=least):
                limits.append(f"from {least}")
            case Gt(gt=least):
                limits.append(f"above {least}")
            case Le(le=most):
                limits.append(f"to {most}" if limits else f"up to {most}")
    notes = [" ".join(limits)] if limits else []
    if isinstance(default, tuple):
        notes.append(f"default: {' '.join(map(str, default))}")
    elif isinstance(default, int | float | str) and default != "":
        notes.append(f"default: {default}")
    return f"{field.description} ({'; '.join(notes)})" if notes else str(field.description)


def _add_switch(parser: argparse.ArgumentParser, name: str, field: FieldInfo) -> None:
    flag = name.replace("_", "-")
    if field.default is True:
        parser.add_argument(
            f"--no-{flag}", dest=name, action="store_false", help=f"do not {field.description}"
        )
    else:
        parser.add_argument(
            f"--{flag}", action=argparse.BooleanOptionalAction, help=field.description
        )


def _add_value(parser: argparse.ArgumentParser, name: str, field: FieldInfo) -> None:
    own_default = parser.get_default(name)
    argument = parser.add_argument(
        name if Offer.POSITIONAL in field.metadata else "--" + name.replace("_", "-"),
        help=_help(field, field.default if own_default is None else own_default),
    )
    kind = plain_type(field.annotation)
    if get_origin(kind) is tuple:
        argument.nargs = "+"
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        argument.choices = get_args(kind)
    elif kind is bytes:
        argument.type = path
        argument.metavar = "FILE"
    elif kind in (int, float):
        argument.type = kind
    for mark in field.metadata:
        if isinstance(mark, Metavar):
            argument.metavar = mark.name


def add_flags(
    parser: argparse.ArgumentParser, kind: type[Request], names: Iterable[str] | None = None
) -> None:
    """For these fields, or for all that the task's own command offers.

    A flag that is not given is None, except that a `--no-` switch is then True.
    """
    if names is None:
        names = [
            name for name, field in kind.model_fields.items() if Offer.NO_FLAG not in field.metadata
        ]
    for name in names:
        field = kind.model_fields[name]
        if plain_type(field.annotation) is bool:
            _add_switch(parser, name, field)
        else:
            _add_value(parser, name, field)
