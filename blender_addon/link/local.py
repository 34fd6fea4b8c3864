"""Finds this user's running backends, and starts one."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from . import Problem, children, installer
from .children import home
from .client import Address, Client, Mismatch
from .steps import Progress, Steps, aside

START_TIMEOUT = 120  # seconds

_started: list[subprocess.Popen[bytes]] = []
_used: set[Client] = set()


def recorded() -> list[Client]:
    """The backends that have left a record, which they do once they listen. One that was killed leaves a stale one."""
    clients = []
    for path in sorted((home() / "backends").glob("*.json")):
        with suppress(OSError, ValueError, KeyError):
            record = json.loads(path.read_text("utf-8"))
            clients.append(Client(Address("127.0.0.1", record["port"]), record["token"], record.get("fingerprint", "")))
    return clients


def _join(clients: list[Client], *, strict: bool = False) -> Client | None:
    """The first that answers. It then runs for as long as this Blender does, whichever one started it."""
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
            raise Problem(f"There is no program at {program}. Choose 'panfusion' in the add-on's preferences")
        return [found]
    python: object = installer.python()
    if not python and (
        found := shutil.which("panfusion") or shutil.which("panfusion", path=Path(sys.executable).parent)
    ):
        return [found]
    with suppress(OSError):  # the environment that last ran 'panfusion serve'
        python = python or shutil.which((home() / "python").read_text("utf-8"))
    return [str(python), "-P", "-m", "panfusion_backend"] if python else None


def _required(program: str) -> list[str]:
    if (found := command(program)) is None:
        raise Problem("The backend is not installed. Press Install Backend in the add-on's preferences")
    return found


def connect(program: str, online: bool) -> Steps[Client]:
    """A running local backend, started if need be, and first brought up to date with the add-on."""
    if not program and online and (yield from aside(installer.is_outdated)):
        yield from aside(stop)
        yield from installer.install()
    known = recorded()
    if client := (yield from aside(_join, known)):
        return client
    _started[:] = [child for child in _started if child.poll() is None]
    log, serve = home() / "backend.log", ["serve", "--port", "0", "--parent", str(os.getpid())]
    _started.append(child := children.start([*_required(program), *serve], log))
    deadline = time.monotonic() + START_TIMEOUT
    try:
        while child.poll() is None and time.monotonic() < deadline:
            yield Progress("Starting the backend")
            if client := (
                yield from aside(lambda: _join([one for one in recorded() if one not in known], strict=True))
            ):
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


def manage_models(program: str, doing: str, *arguments: str) -> Steps[None]:
    """Run `panfusion models`. It reads files of this computer, so it is no part of the HTTP interface."""

    def fraction(log: str) -> float:
        return int(["0", *re.findall(r"(\d+)%\|", log)][-1]) / 100

    yield from children.run([*_required(program), "models", *arguments], doing, fraction)
