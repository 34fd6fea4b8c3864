"""Turns a list's records into requests, and finds every fault before any work starts."""

import difflib
import hashlib
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from panfusion.errors import PanFusionError
from panfusion.files import muted
from panfusion.formats.table import records

from ..local_files import FORMATS, read_input
from ..owned_files import digest_of
from ..request import Request, build

MAX_ROWS = 100_000
WHOLE, DECIMAL = ("seed", "size", "steps"), ("guidance", "layout_strength", "detail")
COLUMNS = ("prompt", "negative_prompt", "layout", "name", "quality", *WHOLE, *DECIMAL)
_RESERVED = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # by Windows
_LABEL = re.compile(
    r"(?i)(prompts?|(grand|sub)?[ -]?totals?|sum|summe|gesamt(summe|ergebnis)?|ergebnis|total (général|general|geral)"
    r"|totale|totaal|summa|suma|razem|celkem|toplam|итого|итог|всего|合計|総計|集計|合计|总计|汇总|합계)[\s:：()\d.,]*"
)


@dataclass(frozen=True)
class Row:
    line: int
    file: str  # the result's name
    settings: Request  # its layout is left empty, so that a long list does not hold every one
    layout: Path | None
    layout_digest: str
    digest: str  # of all that the result depends on, but the model

    def request(self) -> Request:
        """It fails if the layout has gone or changed since the list was checked."""
        if self.layout is None:
            return self.settings
        data = read_input("layout", self.layout)
        if digest_of(data) != self.layout_digest:
            raise PanFusionError(f"{self.layout} has changed since the batch began; run the batch again")
        return self.settings.model_copy(update={"layout": data})

    def summary(self, *, escaped: bool = True) -> str:
        given = self.settings.model_dump(exclude_defaults=True, exclude={"layout"})
        layout = {"layout": self.layout.name} if self.layout else {}
        return json.dumps({"file": self.file, **given, **layout}, ensure_ascii=escaped)


def _number(name: str, cell: str) -> int | float:
    """A number as a spreadsheet shows it, in any locale."""
    text = re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", cell))
    if name in WHOLE and (whole := re.fullmatch(r"\+?(\d+|[1-9]\d{0,2}(?:[.,]\d{3})+)(?:[.,]0{1,2})?", text)):
        return int(re.sub(r"[.,]", "", whole[1])[:30])
    if name in DECIMAL and re.fullmatch(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text):
        return float(text.replace(",", "."))
    rounded = "; the spreadsheet has rounded it, so format the column as text" * ("e+" in text.lower())
    raise PanFusionError(f"{name}: {cell!r} is not a {'whole ' * (name in WHOLE)}number from 0 up{rounded}")


def _file_name(name: str, suffix: str) -> str:
    name = name[: -len(Path(name).suffix)] if Path(name).suffix.lower() in FORMATS else name
    if re.search(r'[<>:"/\\|?*\x00-\x1f]|^\.|\.$', name) or _RESERVED.fullmatch(name) or len(name.encode()) > 200:
        raise PanFusionError(f"name: {name!r} cannot be a file's name on every system")
    try:
        os.fsencode(name)
    except UnicodeEncodeError as error:
        raise PanFusionError(f"this locale has no file name {name!r}; use a UTF-8 locale, or another name") from error
    return f"{name}.{suffix}"


class _Reader:
    def __init__(self, folder: Path, shared: dict[str, Any]) -> None:
        self._folder, self._shared = folder, {name: value for name, value in shared.items() if value is not None}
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

    def row(self, line: int, record: dict[str, Any]) -> Row:
        cells = {}
        for name, cell in record.items():
            if isinstance(cell, list | dict | bool):
                raise PanFusionError(f"{name}: it must be text or a number")
            if text := unicodedata.normalize("NFC", "" if cell is None else str(cell)).strip():
                cells[name] = _number(name, text) if name in WHOLE + DECIMAL else text
        given: dict[str, Any] = self._shared | cells
        name, layout = given.pop("name", None), given.pop("layout", None)
        if isinstance(layout, str):  # as a file manager copies it, on any system
            layout = self._folder / Path(layout.strip('"').replace("\\", "/")).expanduser()
        given |= {"layout": layout and b"", "quality": given.get("quality", "default").lower()}
        request = build(Request, **{"seed": 0} | given)
        if "seed" not in given:  # the same on every run, so that a finished row is known again; another for a repeat
            self._repeats[request.prompt] += 1
            mixed = hashlib.sha256(f"{self._repeats[request.prompt]} {request.prompt}".encode()).digest()
            request = request.model_copy(update={"seed": int.from_bytes(mixed[:4]) >> 1})
        settings = request.model_dump_json(exclude_defaults=True, exclude={"download"})
        layout_digest = self._layout_digest(layout) if layout else ""
        digest = digest_of((settings + layout_digest).encode())
        slug = re.sub(r"\W+", "-", request.prompt.lower())[:40].strip("-") or "panorama"
        file = _file_name(name or f"{slug}-{digest[:8]}", request.format)
        if (first := self._lines.setdefault(file.casefold(), line)) != line:
            raise PanFusionError(f"it has the name of line {first}" if name else f"it repeats line {first}")
        return Row(line, file, request, layout, layout_digest, digest)


def _label(record: dict[str, Any]) -> str | None:
    """The words of a row that is a spreadsheet's total, or a heading again. Such a row is no prompt."""
    cells = (str(cell).strip() for cell in (record.get("prompt"), *record.values()) if cell is not None)
    first = next(filter(None, cells), "")
    return first if _LABEL.fullmatch(first) else None


def read_rows(path: Path, shared: dict[str, Any], say: Callable[[str], None], encoding: str | None = None) -> list[Row]:
    """`shared` holds the settings of rows that give none of their own."""
    reader, rows, faults, others = _Reader(path.parent, shared), list[Row](), list[str](), set[str]()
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
            rows.append(reader.row(line, {name: cell for name, cell in record.items() if name in COLUMNS}))
        except (PanFusionError, UnicodeError) as error:
            faults.append(f"line {line}: {error}")
    for name in sorted(others):
        if meant := difflib.get_close_matches(name, COLUMNS, 1, 0.75):
            faults.insert(0, f"there is no column {name!r}; is it {meant[0]!r}?")
        elif name in Request.model_fields or name == "lora":
            faults.insert(0, f"{name!r} cannot differ from row to row; take the column out")
        else:
            say(f"The column {name!r} is not a setting, and is passed over.")
    for fault in faults[1:50]:
        say(fault)
    if faults:
        raise PanFusionError(f"{path}, {faults[0]}" + f" (and {len(faults) - 1} more faults)" * (len(faults) > 1))
    if not rows:
        raise PanFusionError(f"{path} holds no prompt")
    return rows
