"""Turns a list's records into requests, and finds every fault before any work starts."""

import difflib
import hashlib
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, get_origin

from pydantic_core import to_json

from panfusion.errors import PanFusionError
from panfusion.formats.table import records
from panfusion.runtime.files import muted

from ..storage.local_files import FORMATS, read_input
from ..storage.owned_files import digest_of
from ..tasks.options import Offer, fields_marked, plain_type
from ..tasks.requests import REQUESTS, GenerateRequest
from ..tasks.validation import build

MAX_ROWS = 100_000
_SETTINGS = fields_marked(GenerateRequest, Offer.BATCH_COLUMN)
COLUMNS = ("name", *_SETTINGS)
# A row's digest names its file, and tells whether it is done. So in every release it reads these in
# this order.
_DIGEST_ORDER = (
    "prompt negative_prompt seed quality steps guidance views layout layout_strength size "
    "upscaler detail repair format"
).split()
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # by Windows
_LABEL = re.compile(
    r"(?i)(prompts?|(grand|sub)?[ -]?totals?|sum|summe|gesamt(summe|ergebnis)?|ergebnis|total (général|general|geral)"
    r"|totale|totaal|summa|suma|razem|celkem|toplam|итого|итог|всего|合計|総計|集計|合计|总计|汇总|합계)[\s:：()\d.,]*"
)


@dataclass(frozen=True)
class Row:
    line: int
    file: str  # the result's name
    # Its layout is left empty, so that a long list does not hold every one.
    settings: GenerateRequest
    layout: Path | None
    layout_digest: str
    digest: str  # of all that the result depends on, but the model

    def request(self) -> GenerateRequest:
        """It fails if the layout has gone or changed since the list was checked."""
        if self.layout is None:
            return self.settings
        data = read_input("layout", self.layout)
        if digest_of(data) != self.layout_digest:
            raise PanFusionError(
                f"{self.layout} has changed since the batch began; run the batch again"
            )
        return self.settings.model_copy(update={"layout": data})

    def summary(self, *, escaped: bool = True) -> str:
        given = self.settings.model_dump(exclude_defaults=True, exclude={"layout"})
        layout = {"layout": self.layout.name} if self.layout else {}
        return json.dumps({"file": self.file, **given, **layout}, ensure_ascii=escaped)


def _number(name: str, cell: str, *, whole: bool) -> int | float:
    """A number as a spreadsheet shows it, in any locale."""
    text = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", cell))
    if whole and (
        match := re.fullmatch(r"\+?(\d+|[1-9]\d{0,2}(?:[.,]\d{3})+)(?:[.,]0{1,2})?", text)
    ):
        return int(re.sub(r"[.,]", "", match[1])[:30])
    if not whole and re.fullmatch(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text):
        return float(text.replace(",", "."))
    fault = f"{name}: {cell!r} is not a {'whole number' if whole else 'number'} from 0 up"
    if "e+" in text.lower():
        fault += "; the spreadsheet has rounded it, so format the column as text"
    raise PanFusionError(fault)


def _value(name: str, text: str) -> object:
    """A cell, as the type of its field."""
    kind = plain_type(_SETTINGS[name].annotation) if name in _SETTINGS else str
    if kind in (int, float):
        return _number(name, text, whole=kind is int)
    return text.lower() if get_origin(kind) is Literal else text


def _digest(request: GenerateRequest, layout_digest: str) -> str:
    given = request.model_dump(mode="json", exclude_defaults=True, exclude={"download"})
    in_order = {name: given[name] for name in _DIGEST_ORDER if name in given} | given
    return digest_of(to_json(in_order) + layout_digest.encode())


def _file_name(name: str, suffix: str) -> str:
    name = name[: -len(Path(name).suffix)] if Path(name).suffix.lower() in FORMATS else name
    if (
        re.search(r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$', name)
        or _RESERVED.fullmatch(name)
        or len(name.encode()) > 200
    ):
        raise PanFusionError(f"name: {name!r} cannot be a file's name on every system")
    try:
        os.fsencode(name)
    except UnicodeEncodeError as error:
        raise PanFusionError(
            f"this locale has no file name {name!r}; use a UTF-8 locale, or another name"
        ) from error
    return f"{name}.{suffix}"


class _Reader:
    def __init__(self, folder: Path, shared: Mapping[str, object]) -> None:
        self._folder = folder
        self._shared = shared
        self._repeats: Counter[str] = Counter()
        self._lines: dict[str, int] = {}
        self._layout_digest = cache(self._check_layout)

    @staticmethod
    def _check_layout(path: Path) -> str:
        from panfusion.formats.layouts import decode_layout

        data = read_input("layout", path)
        with muted(1), muted(2):
            decode_layout(data, str(path))
        return digest_of(data)

    def _seed_for(self, prompt: str) -> int:
        """The same on every run, so that a finished row is known again, and another for each
        repeat.
        """
        self._repeats[prompt] += 1
        mixed = hashlib.sha256(f"{self._repeats[prompt]} {prompt}".encode()).digest()
        return int.from_bytes(mixed[:4]) >> 1

    def _layout_path(self, given: object) -> Path | None:
        if isinstance(given, str):  # as a file manager copies it, on any system
            return self._folder / Path(given.strip('"').replace("\\", "/")).expanduser()
        return given if isinstance(given, Path) else None

    def row(self, line: int, record: Mapping[str, object]) -> Row:
        given = dict(self._shared)
        for column, cell in record.items():
            if isinstance(cell, list | dict | bool):
                raise PanFusionError(f"{column}: it must be text or a number")
            if text := unicodedata.normalize("NFC", "" if cell is None else str(cell)).strip():
                given[column] = _value(column, text)
        name = str(given.pop("name", ""))
        layout = self._layout_path(given.pop("layout", None))
        request = build(
            GenerateRequest, layout=None if layout is None else b"", **{"seed": 0} | given
        )
        if "seed" not in given:
            request = request.model_copy(update={"seed": self._seed_for(request.prompt)})
        layout_digest = self._layout_digest(layout) if layout else ""
        digest = _digest(request, layout_digest)
        slug = re.sub(r"\W+", "-", request.prompt.lower())[:40].strip("-") or "panorama"
        file = _file_name(name or f"{slug}-{digest[:8]}", request.format)
        if (first := self._lines.setdefault(file.casefold(), line)) != line:
            raise PanFusionError(
                f"it has the name of line {first}" if name else f"it repeats line {first}"
            )
        return Row(line, file, request, layout, layout_digest, digest)


def _label(record: Mapping[str, object]) -> str | None:
    """The words of a row that is a spreadsheet's total, or a heading again.

    Such a row is no prompt.
    """
    cells = (
        str(cell).strip() for cell in (record.get("prompt"), *record.values()) if cell is not None
    )
    first = next(filter(None, cells), "")
    return first if _LABEL.fullmatch(first) else None


def read_rows(
    path: Path,
    shared: Mapping[str, object],
    say: Callable[[str], None],
    encoding: str | None = None,
) -> list[Row]:
    """`shared` holds the settings of rows that give none of their own."""
    reader = _Reader(path.parent, shared)
    rows: list[Row] = []
    faults: list[str] = []
    others: set[str] = set()  # the columns that are no settings
    for line, record in records(path, columns=COLUMNS, encoding=encoding):
        if len(rows) + len(faults) >= MAX_ROWS:
            raise PanFusionError(f"{path} has more than {MAX_ROWS:,} rows; split it")
        try:
            if isinstance(record, str):
                raise PanFusionError(record)
            if (label := _label(record)) is not None:
                say(f"Line {line} reads {label!r}, which is no prompt, and is passed over.")
                continue
            others |= record.keys() - set(COLUMNS)
            rows.append(
                reader.row(line, {name: cell for name, cell in record.items() if name in COLUMNS})
            )
        except (PanFusionError, UnicodeError) as error:
            faults.append(f"line {line}: {error}")
    for name in sorted(others):
        if meant := difflib.get_close_matches(name, COLUMNS, 1, 0.75):
            faults.insert(0, f"there is no column {name!r}; is it {meant[0]!r}?")
        elif name == "lora" or any(name in kind.model_fields for kind in REQUESTS.values()):
            faults.insert(0, f"{name!r} cannot differ from row to row; take the column out")
        else:
            say(f"The column {name!r} is not a setting, and is passed over.")
    for fault in faults[1:50]:
        say(fault)
    if faults:
        more = f" (the first of {len(faults)} faults)" if len(faults) > 1 else ""
        raise PanFusionError(f"{path}, {faults[0]}{more}")
    if not rows:
        raise PanFusionError(f"{path} holds no prompt")
    return rows
