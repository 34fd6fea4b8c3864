"""Runs the service on loopback, and tells this user's add-on where it is."""

import json
import os
import secrets
import shutil
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import uvicorn

from panfusion.errors import PanFusionError
from panfusion.files import atomic

from .api import create_app
from .jobs import Jobs
from .runner import Runner


def home() -> Path:
    return Path(os.environ.get("PANFUSION_HOME") or Path.home() / ".panfusion")


def _write_private(path: Path, text: str) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic(path) as partial:
        partial.touch(0o600)
        partial.write_text(text, "utf-8")


def _forget(record: Path) -> None:
    """Remove a backend's record, and the folder of results beside it."""
    shutil.rmtree(record.with_suffix(""), ignore_errors=True)
    record.unlink(missing_ok=True)


def _end_with(parent: int, server: uvicorn.Server) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.25)
    server.should_exit = True


def serve(runner: Runner, port: int, parent: int | None = None) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise PanFusionError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error
    port, token = listener.getsockname()[1], os.environ.get("PANFUSION_TOKEN", "").strip() or secrets.token_urlsafe(24)
    for other in (home() / "backends").glob("*.json"):  # a backend that was killed could not clean up
        with suppress(OSError, ValueError, KeyError):
            if not psutil.pid_exists(json.loads(other.read_text("utf-8"))["pid"]):
                _forget(other)
    record = home() / "backends" / f"{port}.json"
    # uvicorn raises the signal again after it has stopped. As an exception, it lets the clean-up below run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    jobs = Jobs(runner, record.with_suffix(""))
    server = uvicorn.Server(uvicorn.Config(create_app(jobs, token), log_level="warning"))
    if parent is not None:
        threading.Thread(target=_end_with, args=(parent, server), daemon=True).start()
    try:
        _write_private(home() / "python", sys.executable)
        _write_private(record, json.dumps({"port": port, "token": token, "pid": os.getpid()}))
        jobs.folder.mkdir(mode=0o700, exist_ok=True)
        print(f"Serving {runner.name} at http://127.0.0.1:{port}. The token is in {record}", flush=True)
        server.run([listener])
    finally:
        jobs.close()
        _forget(record)
