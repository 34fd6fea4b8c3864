"""Marks for a request's fields, which say where an option is offered. HTTP offers every field."""

from dataclasses import dataclass
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo


class Offer(Enum):
    """A field with no mark is a flag of its task's command."""

    NO_FLAG = auto()
    POSITIONAL = auto()  # an argument of the command that needs no flag
    BATCH_FLAG = auto()  # also a flag of `panfusion batch`
    BATCH_COLUMN = auto()  # also a column of a batch's list


@dataclass(frozen=True)
class Metavar:
    """What stands for the value in the command's help."""

    name: str


def fields_marked(kind: type[BaseModel], offer: Offer) -> dict[str, FieldInfo]:
    return {name: field for name, field in kind.model_fields.items() if offer in field.metadata}


def plain_type(annotation: object) -> object:
    """`int` for `int | None`, and so on."""
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (member for member in get_args(annotation) if member is not NoneType)
    return annotation
