"""Finds this user's running backends, and starts one."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

from . import Problem
from .client import Address, Client

START_TIMEOUT = 120  # seconds

_children: list[subprocess.Popen[bytes]] = []


def home() -> Path:
    return Path(os.environ.get("PANFUSION_HOME") or Path.home() / ".panfusion")


def recorded() -> list[Client]:
    """The backends that have left a record, which they do once they listen. One that was killed leaves a stale one."""
    clients = []
    for path in sorted((home() / "backends").glob("*.json")):
        with suppress(OSError, ValueError, KeyError):
            record = json.loads(path.read_text("utf-8"))
            clients.append(Client(Address("127.0.0.1", record["port"]), record["token"]))
    return clients


def _first_alive(clients: list[Client]) -> Client | None:
    for client in clients:
        with suppress(Problem):
            client.check()
            return client
    return None


def _command(program: str) -> list[str]:
    if program:
        if not (found := shutil.which(program)):
            raise Problem(f"There is no program at {program}. Choose 'panfusion' in the add-on's preferences")
        return [found]
    if found := shutil.which("panfusion") or shutil.which("panfusion", path=Path(sys.executable).parent):
        return [found]
    with suppress(OSError):  # the environment that last ran 'panfusion serve'
        if python := shutil.which((home() / "python").read_text("utf-8")):
            return [python, "-P", "-m", "panfusion_backend"]
    raise Problem("The backend is not installed. Install it as the README says, then run 'panfusion serve' once")


def connect(program: str) -> Generator[str, None, Client]:
    """A running local backend, started if need be. Yields while it waits."""
    known = recorded()
    if client := _first_alive(known):
        return client
    stop()
    command = [*_command(program), "serve", "--port", "0", "--parent", str(os.getpid())]
    unwanted = ("PYTHONPATH", "PYTHONHOME", "PANFUSION_TOKEN")  # Blender's Python, and another backend's token
    environment = {key: value for key, value in os.environ.items() if key not in unwanted}
    log = home() / "backend.log"
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        with log.open("wb") as output:
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
    except OSError as error:
        raise Problem(f"The backend could not be started: {error}") from error
    _children.append(child)

    deadline = time.monotonic() + START_TIMEOUT
    while child.poll() is None and time.monotonic() < deadline:
        if client := _first_alive([client for client in recorded() if client not in known]):
            return client
        yield "Starting the backend"
    stop()
    last = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
    raise Problem(f"The backend did not start: {last or 'it said nothing'}. Its log is {log}")


def stop() -> None:
    """End the backend that this Blender started."""
    while _children:
        child = _children.pop()
        child.terminate()
        try:
            child.wait(3)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
