"""Reading and writing files safely."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import PanFusionError


def take_permissions(new: Path, old: Path) -> None:
    """Give a file the owner and the mode of the one that it is to replace, if there is one."""
    if old.exists():
        status = old.stat()
        if os.name == "posix":
            with suppress(OSError):  # only root may give a file away
                os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        with suppress(OSError):  # some file systems have no modes
            shutil.copymode(old, new)


@contextmanager
def atomic(path: Path, *, private: bool = False) -> Iterator[Path]:
    """A temporary path that replaces `path` when the block ends well, and otherwise vanishes.

    A `private` file is for this user alone. Any other keeps the permissions of the one that it
    replaces.
    """
    path = path.resolve()
    partial = path.with_name(f".{path.name[:40]}.{secrets.token_hex(6)}.partial")
    try:
        partial.touch(0o600 if private or path.exists() else 0o666)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if not private:
            take_permissions(partial, path)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def muted(descriptor: int) -> Iterator[None]:
    """Silence what compiled libraries print to standard output (1) or error (2).

    It affects the whole process.
    """
    with os.fdopen(os.dup(descriptor), "wb") as original, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)
        try:
            yield
        finally:
            os.dup2(original.fileno(), descriptor)


def read(path: Path, limit: int | None = None, what: str = "it") -> bytes:
    """A file's bytes, unless there are more than `limit`. The error names it."""
    try:
        if limit is not None and path.stat().st_size > limit:
            raise PanFusionError(f"cannot use {path}: {what} may be {limit // 2**20} MiB at most")
        return path.read_bytes()
    except OSError as error:
        raise PanFusionError(f"cannot read {path}: {error.strerror}") from error


def write(path: Path, data: bytes, *, private: bool = False) -> None:
    """Write a file whole or not at all. The error names it."""
    try:
        with atomic(path, private=private) as partial:
            partial.write_bytes(data)
    except OSError as error:
        raise PanFusionError(f"cannot write {path}: {error.strerror}") from error
