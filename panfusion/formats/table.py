"""Reads a text, CSV or JSON Lines file as numbered records."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from ..errors import PanFusionError
from .text import read_lines

_TITLE_LINES = 20  # at most, above a table's heading
_SPELLINGS = {
    "prompts": "prompt",
    "negative": "negative_prompt",
    "cfg": "guidance",
    "width": "size",
}

Record = dict[str, object] | str  # its cells by column, or what is wrong with it


def column(heading: str) -> str:
    name = re.sub(r"[\W_]+", "_", heading.lower()).strip("_")
    return _SPELLINGS.get(name, name)


def _text(lines: list[str]) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, 1):
        if line.strip() and not re.match(r"\s*#(\s|$)", line):
            yield number, {"prompt": line}


def _json_lines(lines: list[str]) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = json.loads(line)
            except (ValueError, RecursionError) as error:
                yield (
                    number,
                    f"it is not one JSON object on one line ({getattr(error, 'msg', error)})",
                )
                continue
            value = {"prompt": value} if isinstance(value, str) else value
            yield (
                number,
                {column(k): v for k, v in value.items()}
                if isinstance(value, dict)
                else "it is no object",
            )


@dataclass(frozen=True)
class _Heading:
    index: int
    delimiter: str
    names: list[str]


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter), [])


def _heading(lines: list[str], key: str) -> _Heading | None:
    """The first line that names the key column."""
    for index, line in enumerate(lines[:_TITLE_LINES]):
        splits = [_Heading(index, mark, list(map(column, _cells(line, mark)))) for mark in ",;\t|"]
        if found := [split for split in splits if key in split.names]:
            return max(found, key=lambda split: len(split.names))
    return None


def _row_above(lines: list[str], heading: _Heading) -> int | None:
    """The number of a line above the heading that may be a row.

    A title fills fewer cells than there are columns.
    """
    for number, _ in _text(lines[: heading.index]):
        line = lines[number - 1]
        filled = sum(bool(cell.strip()) for cell in _cells(line, heading.delimiter))
        if filled >= sum(map(bool, heading.names)) and not line.startswith("sep="):
            return number
    return None


def _is_table(lines: list[str], heading: _Heading, columns: Collection[str]) -> bool:
    """Whether a text file has a true heading, and not only a sentence with the key word in it."""
    if len(heading.names) == 1:
        return _row_above(lines, heading) is None
    return ", " not in lines[heading.index] or sum(name in columns for name in heading.names) > 1


def _table(
    lines: list[str], start: int, mark: str, names: list[str]
) -> Iterator[tuple[int, Record]]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        yield start + 1, f"there are two {twice[0]} columns"
        return
    # With one column nothing shows the delimiter, and a spreadsheet that uses semicolons leaves
    # commas unquoted.
    body = io.StringIO("\n".join(lines[start + 1 :]))
    reader = csv.reader(body, delimiter=mark if len(names) > 1 else "\x1f", skipinitialspace=True)
    try:
        while True:
            number = start + 2 + reader.line_num
            cells = next(reader, None)
            if cells is None:
                return
            if not any(cell.strip() for cell in cells) or list(map(column, cells)) == names:
                continue
            if any(
                cell.strip() and not name for cell, name in zip_longest(cells, names, fillvalue="")
            ):
                yield (
                    number,
                    f"it has a cell under no heading; put quotes around text that holds {mark!r}",
                )
            elif "\n".join(lines[number - 1 : start + 1 + reader.line_num]).count(
                '"'
            ) % 2 and "\n" in "".join(cells):
                yield number, "a quote is opened and not closed"
            else:
                yield number, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    except csv.Error as error:
        yield start + 1 + reader.line_num, str(error)


def records(
    path: Path, key: str = "prompt", columns: Collection[str] = (), encoding: str | None = None
) -> Iterator[tuple[int, Record]]:
    """Each record with the number of its line.

    A table's heading names the `key` column, and may name `columns`.
    """
    lines = ["" if line.startswith("```") else line for line in read_lines(path, encoding)]
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json_lines(lines)
    heading = _heading(lines, key)
    if suffix in (".csv", ".tsv"):
        if heading is None:
            raise PanFusionError(f"{path} has no heading with a {key!r} column; add one")
    elif heading is None or not _is_table(lines, heading, columns):
        return _text(lines)
    if (number := _row_above(lines, heading)) is not None:
        raise PanFusionError(
            f"{path}, line {number}: it stands above the heading in line {heading.index + 1}; "
            "move it below if it is a row, or start it with '# ' if it is a title"
        )
    return _table(lines, heading.index, heading.delimiter, heading.names)
