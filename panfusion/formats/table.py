"""Reads a text, CSV or JSON Lines file as numbered records."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from ..errors import PanFusionError
from ..files import read

MAX_BYTES = 256 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp932"]
_SPELLINGS = {"prompts": "prompt", "negative": "negative_prompt", "cfg": "guidance", "width": "size"}

Record = dict[str, Any] | str  # its cells by column, or what is wrong with it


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
                yield number, f"it is not one JSON object on one line ({getattr(error, 'msg', error)})"
                continue
            value = {"prompt": value} if isinstance(value, str) else value
            yield number, {column(k): v for k, v in value.items()} if isinstance(value, dict) else "it is no object"


def _heading(lines: list[str], key: str) -> tuple[int, str, list[str]] | None:
    """The first line that names the key column, its delimiter and its names. What stands above it is a title."""
    for index, line in enumerate(lines[:20]):
        splits = [(mark, list(map(column, next(csv.reader([line[:10_000]], delimiter=mark), [])))) for mark in ",;\t|"]
        if found := [(mark, names) for mark, names in splits if key in names]:
            return index, *max(found, key=lambda split: len(split[1]))
    return None


def _table(lines: list[str], start: int, mark: str, names: list[str]) -> Iterator[tuple[int, Record]]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        yield start + 1, f"there are two {twice[0]} columns"
        return
    # With one column nothing shows the delimiter, and a spreadsheet that uses semicolons leaves commas unquoted.
    body = io.StringIO("\n".join(lines[start + 1 :]))
    reader = csv.reader(body, delimiter=mark if len(names) > 1 else "\x1f", skipinitialspace=True)
    try:
        while True:
            number, cells = start + 2 + reader.line_num, next(reader, None)
            if cells is None:
                return
            if not any(cell.strip() for cell in cells) or list(map(column, cells)) == names:
                continue
            if any(cell.strip() and not name for cell, name in zip(cells, names + [""] * len(cells), strict=False)):
                yield number, f"it has a cell under no heading; put quotes around text that holds {mark!r}"
            elif "\n".join(lines[number - 1 : start + 1 + reader.line_num]).count('"') % 2 and "\n" in "".join(cells):
                yield number, "a quote is opened and not closed"
            else:
                yield number, {name: cell for name, cell in zip(names, cells, strict=False) if name}
    except csv.Error as error:
        yield start + 1 + reader.line_num, str(error)


def read_lines(path: Path) -> list[str]:
    data = read(path, MAX_BYTES, "a list")
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1)  # the likeliest first, which UTF-8 may not be
    text = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default=None)
    if text is None or data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"{\\rtf")) or "\0" in str(text).rstrip("\0"):
        raise PanFusionError(f"{path} is not plain text; save it as CSV UTF-8")
    return re.split(r"\r*\n|\r", str(text).replace("\ufeff", "").rstrip("\0\x1a"))


def records(path: Path, key: str = "prompt") -> Iterator[tuple[int, Record]]:
    """Each record with the number of its line. A table's heading is the line that names the `key` column."""
    lines, suffix = ["" if line.startswith("```") else line for line in read_lines(path)], path.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json_lines(lines)
    if (heading := _heading(lines, key)) is not None:
        return _table(lines, *heading)
    if suffix in (".csv", ".tsv"):
        raise PanFusionError(f"{path} has no heading with a {key!r} column; add one")
    return _text(lines)
