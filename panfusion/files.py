"""Reading and writing files safely."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import PanFusionError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path that replaces `path` when the block ends well, and otherwise vanishes."""
    path = path.resolve()
    partial = path.with_name(f".{path.name[:40]}.{secrets.token_hex(6)}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def muted(descriptor: int) -> Iterator[None]:
    """Silence what compiled libraries print to standard output (1) or error (2). It affects the whole process."""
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


def write(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write a file whole or not at all. The error names it."""
    try:
        with atomic(path) as partial:
            partial.touch(mode)
            partial.write_bytes(data)
    except OSError as error:
        raise PanFusionError(f"cannot write {path}: {error.strerror}") from error
