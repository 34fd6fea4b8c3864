"""The output folder: the results, what is already done, the manifest and the contact sheet."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout

from panfusion.errors import PanFusionError
from panfusion.files import write

from .rows import Row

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


class Delivery:
    """A receipt beside each thumbnail says which request made the result, so that an edited row is made again."""

    def __init__(self, folder: Path, rows: list[Row], model: tuple[Any, ...]) -> None:
        self.folder, self.sheet, self._rows = folder, folder / "index.html", rows
        self._model = json.dumps([model[0], [[lora.path.name, lora.scale] for lora in model[2]]])
        self.errors: dict[int, str] = {}
        for row in rows:
            if (folder / row.file).exists() and not self._receipt_file(row).exists():
                raise PanFusionError(f"line {row.line} would replace {folder / row.file}, which no batch made")
        if not (folder / "thumbnails").exists():
            for name in ("index.html", "manifest.json"):
                if (folder / name).exists():
                    raise PanFusionError(f"the batch would replace {folder / name}; give it a folder of its own")

    def _receipt_file(self, row: Row) -> Path:
        return self.folder / "thumbnails" / f"{row.file}.json"

    def _key(self, row: Row) -> str:
        return hashlib.sha256((row.digest + self._model).encode()).hexdigest()

    def _header(self, row: Row) -> dict[str, str] | None:
        """What the row's result records, if it is there."""
        with suppress(OSError, ValueError, KeyError):
            receipt = json.loads(self._receipt_file(row).read_bytes())
            if receipt["key"] == self._key(row) and (self.folder / row.file).stat().st_size == receipt["bytes"]:
                return receipt["header"]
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

    def take(self, row: Row, outcome: Any) -> str | None:
        """Store a result, or note an error and return it."""
        if isinstance(outcome, str):
            self.errors[row.line] = outcome
            return outcome
        write(self._receipt_file(row), b"{}")  # marks the file as ours, and as not yet done
        write(self.folder / row.file, outcome.data)
        write(self._receipt_file(row).with_suffix(".jpg"), outcome.thumbnail)
        receipt = {"key": self._key(row), "bytes": len(outcome.data), "header": outcome.header}
        write(self._receipt_file(row), json.dumps(receipt).encode())
        return None

    def _summarise(self) -> None:
        entries, figures = [], []
        for row in self._rows:
            header, error, request = self._header(row), self.errors.get(row.line), row.settings
            state = "done" if header else "failed" if error else "waiting"
            entries.append(
                {"line": row.line, "prompt": request.prompt, "seed": request.seed, "state": state, "error": error}
                | {"file": header and row.file, "layout": row.layout and row.layout.name}
                | {key: header and header[key] for key in ("model", "licence")}
            )
            link = quote(row.file)
            picture = f'<a href="./{link}"><img src="thumbnails/{link}.jpg" alt="" loading="lazy"></a>'
            facts = f"line {row.line}, seed {request.seed}" + (f", {header['model']}" if header else "")
            figures.append(
                f"<figure>{picture if header else f'<b>{escape(error or state)}</b>'}<figcaption>"
                f"<bdi>{escape(request.prompt)}</bdi><br><small>{escape(facts)}</small></figcaption></figure>"
            )
        write(self.folder / "manifest.json", json.dumps({"format": 1, "rows": entries}, indent=1).encode())
        write(self.sheet, _PAGE.format("\n".join(figures)).encode())
