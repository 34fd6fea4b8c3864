"""Refuses a bad request in one line, before any model is loaded."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from panfusion.errors import PanFusionError

from .requests import REQUESTS, Request

Validated = TypeVar("Validated", bound=BaseModel)
FileNames = Mapping[str, str]  # what to call a request's files in a message, by their field


def _describe_one(error: ErrorDetails) -> str:
    fields = [
        place
        for place in error["loc"]
        if isinstance(place, str) and place not in ("body", *REQUESTS)
    ]
    if error["type"] == "value_error":
        message = str(error["ctx"]["error"])
    elif error["type"] == "missing":
        message = "it is missing"
    else:
        message = error["msg"]
    return f"{fields[-1]}: {message}" if fields else message


def describe(errors: Iterable[ErrorDetails]) -> str:
    """pydantic's findings as one line."""
    return "; ".join(map(_describe_one, errors))


def build(kind: type[Validated], **given: object) -> Validated:
    """A pydantic model from the values that are not None."""
    try:
        return kind(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise PanFusionError(describe(error.errors())) from error


def name_of(field: str, names: FileNames) -> str:
    return names.get(field, f"the {field}")


def check_files(request: Request, names: FileNames) -> None:
    """Refuse files of the wrong kind or size. Pictures are not decoded yet."""
    for field, data in request.files().items():
        # The decoders are imported only if they are needed, so that other faults are refused at
        # once.
        if field == "layout":
            from panfusion.formats.layouts import decode_layout

            decode_layout(data, name_of(field, names))
        else:
            from panfusion.formats.pictures import check_picture

            check_picture(data, name_of(field, names), panorama=field != "photo")
