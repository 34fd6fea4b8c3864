"""Finds this user's running backends, and starts one."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from . import Problem, children, installer
from .children import home
from .client import Address, Client, Mismatch
from .steps import Progress, Steps, in_thread

START_TIMEOUT = 120  # seconds
LOG_TAIL = 4096  # bytes

_started: list[subprocess.Popen[bytes]] = []
_used: set[Client] = set()


def recorded() -> list[Client]:
    """The backends that have left a record, which they do once they listen.

    One that was killed leaves a stale one.
    """
    clients = []
    for path in sorted((home() / "backends").glob("*.json")):
        with suppress(OSError, ValueError, KeyError):
            record = json.loads(path.read_text("utf-8"))
            clients.append(
                Client(
                    Address("127.0.0.1", record["port"]),
                    record["token"],
                    record.get("fingerprint", ""),
                )
            )
    return clients


def _join(clients: list[Client], *, strict: bool = False) -> Client | None:
    """The first that answers.

    It then runs for as long as this Blender does, whichever one started it.
    """
    for client in clients:
        try:
            client.check()
            client.fetch("PUT", f"owners/{os.getpid()}", timeout=5)
        except Problem as problem:
            if strict and isinstance(problem, Mismatch):
                raise
            continue
        _used.add(client)
        return client
    return None


def command(program: str) -> list[str] | None:
    """What runs `panfusion`, if it is installed."""
    if program:
        if not (found := shutil.which(program)):
            raise Problem(
                f"There is no program at {program}. Choose 'panfusion' in the add-on's preferences"
            )
        return [found]
    python: Path | str | None = installer.python()
    if python is None:
        found = shutil.which("panfusion") or shutil.which(
            "panfusion", path=Path(sys.executable).parent
        )
        if found:
            return [found]
        with suppress(OSError):  # the environment that last ran 'panfusion serve'
            python = shutil.which((home() / "python").read_text("utf-8"))
    return [str(python), "-P", "-m", "panfusion_backend"] if python else None


def _required(program: str) -> list[str]:
    if (found := command(program)) is None:
        raise Problem(
            "The backend is not installed. Press Install Backend in the add-on's preferences"
        )
    return found


def connect(program: str, online: bool) -> Steps[Client]:
    """A running local backend, started if need be, and first brought up to date with the add-on."""
    if not program and online and (yield from in_thread(installer.is_outdated)):
        yield from in_thread(stop)
        yield from installer.install()
    known = recorded()
    if client := (yield from in_thread(_join, known)):
        return client
    _started[:] = [child for child in _started if child.poll() is None]
    log = home() / "backend.log"
    child = children.start(
        [*_required(program), "serve", "--port", "0", "--parent", os.getpid()], log
    )
    _started.append(child)

    def join_new() -> Client | None:
        return _join([one for one in recorded() if one not in known], strict=True)

    deadline = time.monotonic() + START_TIMEOUT
    try:
        while child.poll() is None and time.monotonic() < deadline:
            yield Progress("Starting the backend")
            client = yield from in_thread(join_new)
            if client is not None:
                return client
        raise Problem(f"The backend did not start: {children.last_words(log)}. Its log is {log}")
    except BaseException:
        child.terminate()
        raise


def stop() -> None:
    """Leave the backends that this Blender used. One that no other Blender uses then ends."""
    while _used:
        with suppress(Problem):
            _used.pop().fetch("DELETE", f"owners/{os.getpid()}", timeout=1)
    while _started:
        with suppress(subprocess.TimeoutExpired):
            _started.pop().wait(2)


def unload() -> None:
    """Have every backend on this computer give its memory back."""
    for client in recorded():
        with suppress(Problem):
            client.fetch("POST", "unload", timeout=6)


def _reported_fraction() -> float:
    """From the last line that `panfusion models --json` has printed."""
    with children.tool_log().open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_TAIL))
        lines = log.readlines()
    for line in reversed(lines):
        with suppress(ValueError, KeyError, TypeError):  # a message, or a line that is cut off
            return float(json.loads(line)["fraction"])
    return 0


def manage_models(program: str, doing: str, *arguments: str) -> Steps[None]:
    """Run `panfusion models`.

    It reads files of this computer, so it is no part of the HTTP interface.
    """
    yield from children.run([*_required(program), "models", *arguments], doing, _reported_fraction)
