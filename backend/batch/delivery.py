"""The output folder: the results, what is already done, the manifest and the contact sheet."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field, ValidationError

from panfusion.errors import PanFusionError
from panfusion.models.store import ModelSpec

from ..storage.owned_files import LedgerFiles, digest_of
from .rows import Row
from .work import Failed, Outcome

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="script-src 'none'"><title>PanFusion batch</title>
<style>
body {{ background: #222; color: #ddd; font: 14px system-ui; display: grid; gap: 16px; margin: 16px;
       grid-template-columns: repeat(auto-fill, minmax(320px, 1fr)); }}
figure {{ margin: 0; overflow-wrap: anywhere; }} img {{ width: 100%; }} small {{ color: #999; }} b {{ color: #f88; }}
</style>
{}
</html>
"""


_SHEET = "index.html"
_MANIFEST = "manifest.json"
_LEDGER = "thumbnails/written.jsonl"


def _receipt_name(row: Row) -> str:
    return f"thumbnails/{row.file}.json"


def _thumbnail_name(row: Row) -> str:
    return f"thumbnails/{row.file}.jpg"


class _Receipt(BaseModel):
    """Says which request made a result, so that an edited row is made again."""

    key: str
    size: int = Field(alias="bytes")
    header: dict[str, str]


_State = Literal["done", "failed", "waiting"]


class _Entry(NamedTuple):
    """A row of the manifest."""

    line: int
    prompt: str
    seed: int
    state: _State
    error: str | None
    file: str | None
    layout: str | None
    model: str | None
    licence: str | None


def _figure(entry: _Entry) -> str:
    """A row on the contact sheet."""
    facts = f"line {entry.line}, seed {entry.seed}"
    if entry.file is None:
        picture = f"<b>{escape(entry.error or entry.state)}</b>"
    else:
        link = quote(entry.file)
        picture = f'<a href="./{link}"><img src="thumbnails/{link}.jpg" alt="" loading="lazy"></a>'
        facts += f", {entry.model}"
    caption = f"<bdi>{escape(entry.prompt)}</bdi><br><small>{escape(facts)}</small>"
    return f"<figure>{picture}<figcaption>{caption}</figcaption></figure>"


def _read_receipt(path: Path) -> _Receipt | None:
    try:
        return _Receipt.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return None


def _made_by_0_3(folder: Path, rows: list[Row]) -> Iterator[str]:
    """The files that look as that version left them. It kept no ledger."""
    first_bytes = {
        _SHEET: _PAGE.partition("<style>")[0].encode(),
        _MANIFEST: b'{\n "format": 1,\n "rows": [',
    }
    for name, start in first_bytes.items():
        with suppress(OSError), (folder / name).open("rb") as file:
            if file.read(len(start)) == start:
                yield name
    for row in rows:
        receipt = _read_receipt(folder / _receipt_name(row))
        if receipt is not None:
            yield from (_receipt_name(row), _thumbnail_name(row))
            if (folder / row.file).is_file() and (folder / row.file).stat().st_size == receipt.size:
                yield row.file


class Delivery:
    def __init__(self, folder: Path, rows: list[Row], spec: ModelSpec) -> None:
        self.folder = folder.resolve()
        self.sheet = folder / _SHEET
        self.errors: dict[int, str] = {}
        self._rows = rows
        self._model = json.dumps([spec.name, [[lora.path.name, lora.scale] for lora in spec.loras]])
        self._owned = LedgerFiles(self.folder, "batch", _LEDGER, _made_by_0_3(self.folder, rows))
        for name in (_SHEET, _MANIFEST):
            self._owned.check(name)
        for row in self.pending():
            if (objection := self._objection(row)) is not None:
                raise PanFusionError(
                    f"line {row.line} would replace {objection}; move it away, or rename the row"
                )

    def _objection(self, row: Row) -> str | None:
        names = (row.file, _thumbnail_name(row), _receipt_name(row))
        return next(filter(None, (self._owned.objection(name) for name in names)), None)

    def _key(self, row: Row) -> str:
        return digest_of((row.digest + self._model).encode())

    def _header(self, row: Row) -> dict[str, str] | None:
        """What the row's result records, if it has been made.

        One that was retouched since still counts.
        """
        receipt = _read_receipt(self.folder / _receipt_name(row))
        if (
            receipt is not None
            and receipt.key == self._key(row)
            and (self.folder / row.file).is_file()
        ):
            return receipt.header
        return None

    def pending(self) -> list[Row]:
        return [row for row in self._rows if self._header(row) is None]

    @contextmanager
    def open(self) -> Iterator[None]:
        """Keeps other batches out, and writes the manifest and the sheet however the work ends."""
        (self.folder / "thumbnails").mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / "thumbnails/.lock").acquire(blocking=False)
        except Timeout as error:
            raise PanFusionError(f"another batch is filling {self.folder}") from error
        with lock:
            try:
                yield
            finally:
                self._summarise()

    def take(self, row: Row, outcome: Outcome) -> None:
        """Store a result, or note an error."""
        # The user was at work in the folder meanwhile.
        if (objection := self._objection(row)) is not None:
            outcome = Failed(f"it would replace {objection}")
        if isinstance(outcome, Failed):
            self.errors[row.line] = outcome.error
            return
        # Until the result is whole, no request has made it.
        self._owned.write(_receipt_name(row), b"{}")
        self._owned.write(row.file, outcome.data)
        self._owned.write(_thumbnail_name(row), outcome.thumbnail)
        receipt = _Receipt(key=self._key(row), bytes=len(outcome.data), header=outcome.header)
        self._owned.write(_receipt_name(row), receipt.model_dump_json(by_alias=True).encode())

    def _entry(self, row: Row) -> _Entry:
        header = self._header(row)
        error = self.errors.get(row.line)
        state: _State = "waiting"
        if header:
            state = "done"
        elif error:
            state = "failed"
        return _Entry(
            line=row.line,
            prompt=row.settings.prompt,
            seed=row.settings.seed,
            state=state,
            error=error,
            file=row.file if header else None,
            layout=row.layout.name if row.layout else None,
            model=header["model"] if header else None,
            licence=header["licence"] if header else None,
        )

    def _summarise(self) -> None:
        entries = [self._entry(row) for row in self._rows]
        manifest = {"format": 1, "rows": [entry._asdict() for entry in entries]}
        self._owned.write(_MANIFEST, json.dumps(manifest, indent=1).encode())
        self._owned.write(_SHEET, _PAGE.format("\n".join(map(_figure, entries))).encode())
