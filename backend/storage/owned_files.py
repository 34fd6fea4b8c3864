"""Tells the files that a command made from the user's own.

A file is ours only while it holds what we wrote.
"""

import hashlib
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from panfusion.errors import PanFusionError
from panfusion.runtime.files import write

_UNSIGNED = "0" * 64  # stands for an index's own digest while that is worked out


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class OwnedFiles:
    """Names are relative to the folder, with forward slashes.

    `maker` is what messages call the command.

    `written` pairs a name with each digest that it was given. `unproven` names the files that
    version 0.3 listed with no digest. Nothing shows whether those were changed since, so they are
    set aside instead of being replaced.
    """

    def __init__(
        self,
        folder: Path,
        maker: str,
        written: Iterable[tuple[str, str]],
        unproven: Iterable[str] = (),
    ) -> None:
        self.folder = folder
        self._maker = maker
        self._digests: defaultdict[str, set[str]] = defaultdict(set)
        for name, digest in written:
            self._digests[name].add(digest)
        self._unproven = set(unproven) - self._digests.keys()
        self._aside: Path | None = None

    def objection(self, name: str) -> str | None:
        """Why the file must not be replaced."""
        path = self.folder / name
        if not os.path.lexists(path):
            return None
        if not path.is_file() or not (name in self._digests or name in self._unproven):
            return f"{path}, which no {self._maker} made"
        if not os.access(path, os.W_OK):
            return f"{path}, which is read-only"
        if name in self._unproven:
            return None
        with path.open("rb") as file:
            is_ours = hashlib.file_digest(file, "sha256").hexdigest() in self._digests[name]
        return None if is_ours else f"{path}, which has been changed since it was made"

    def check(self, name: str) -> None:
        if (objection := self.objection(name)) is not None:
            raise PanFusionError(
                f"this would replace {objection}; move it away, or choose another folder"
            )

    def release(self, name: str) -> None:
        """Make sure that nothing is lost if the file is now replaced or deleted."""
        self.check(name)
        if name in self._unproven and (self.folder / name).exists():
            if self._aside is None:
                self._aside = Path(tempfile.mkdtemp(prefix="earlier-", dir=self.folder))
            (self.folder / name).rename(self._aside / Path(name).name)
        self._unproven.discard(name)


def encode_index(name: str, about: Mapping[str, object], digests: dict[str, str]) -> bytes:
    """A JSON file that holds the digests of the files beside it, and its own."""
    unsigned = json.dumps({"sha256": digests | {name: _UNSIGNED}, **about}, indent=1).encode()
    return unsigned.replace(_UNSIGNED.encode(), digest_of(unsigned).encode(), 1)


def listed_in_index(
    index: Path, maker: str, keys: set[str], files: Iterable[str] = ()
) -> OwnedFiles:
    """Our index has these `keys`.

    One from version 0.3 stands for the files that it lists, or else for `files`.
    """
    # It is not ours.
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        data = index.read_bytes()
        about = json.loads(data)
        if about["format"] == 1 and keys <= about.keys():
            if "sha256" not in about:
                return OwnedFiles(
                    index.parent, maker, [], unproven=[index.name, *about.get("files", files)]
                )
            digests = about["sha256"]
            if (
                digest_of(data.replace(digests[index.name].encode(), _UNSIGNED.encode(), 1))
                == digests[index.name]
            ):
                digests[index.name] = digest_of(data)
            return OwnedFiles(index.parent, maker, digests.items())
    return OwnedFiles(index.parent, maker, [])


def _entries(ledger: Path) -> Iterator[tuple[str, str]]:
    with suppress(FileNotFoundError, NotADirectoryError), ledger.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # a full disk cut it off
                name, digest = json.loads(line)
                yield name, digest


class LedgerFiles(OwnedFiles):
    """Keeps the digests in a file of their own: a name and a digest on each line."""

    def __init__(self, folder: Path, maker: str, ledger: str, unproven: Iterable[str] = ()) -> None:
        self._ledger = folder / ledger
        super().__init__(folder, maker, _entries(self._ledger), unproven)

    def write(self, name: str, data: bytes) -> None:
        """The ledger comes first, so that the file is known for ours whenever the command is
        stopped.
        """
        self.release(name)
        digest = digest_of(data)
        if digest not in self._digests[name]:
            with self._ledger.open("a", encoding="ascii") as ledger:
                ledger.write("\n" + json.dumps([name, digest]))
            self._digests[name].add(digest)
        write(self.folder / name, data)
