"""Runs the service, and tells this user's add-on where it is."""

import json
import os
import secrets
import shutil
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import psutil
import uvicorn
from filelock import FileLock, Timeout

import panfusion
from panfusion.errors import PanFusionError
from panfusion.files import write
from panfusion.home import home
from panfusion.models import choice

from .api import create_app
from .connection import Connection
from .dispatcher import Dispatcher
from .guard import Guard
from .jobs import Jobs
from .owners import Owners


@dataclass(frozen=True)
class Options:
    model: tuple[Any, ...]  # a `Runner`'s arguments
    port: int
    lan: bool
    parent: int | None
    quota: float  # bytes
    idle: float  # seconds


def _listen(port: int, lan: bool) -> socket.socket:
    try:
        if lan and socket.has_dualstack_ipv6():
            return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
        return socket.create_server(("" if lan else "127.0.0.1", port))
    except OSError as error:
        raise PanFusionError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from error


def _private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def _job_folder(options: Options) -> Iterator[Path]:
    """The same options get the same folder again. A backend with a parent keeps nothing beyond its own end."""
    stem = "owned" if options.parent is not None else str(options.port or "any")
    for number in count():
        lock = FileLock(_private(home() / "jobs") / f"{stem}-{number}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        folder = home() / "jobs" / f"{stem}-{number}"
        with ExitStack() as stack:
            stack.callback(lock.release)
            if options.parent is not None:
                shutil.rmtree(folder, ignore_errors=True)
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
            yield _private(folder)
        return


@contextmanager
def _recorded(facts: dict[str, Any]) -> Iterator[Path]:
    folder = _private(home() / "backends")
    for other in folder.glob("*.json"):  # a backend that was killed could not clean up
        with suppress(OSError, ValueError, KeyError):
            if not psutil.pid_exists(json.loads(other.read_bytes())["pid"]):
                other.unlink()
    record = folder / f"{facts['port']}.json"
    write(home() / "python", sys.executable.encode(), private=True)
    write(record, json.dumps(facts | {"pid": os.getpid()}).encode(), private=True)
    try:
        yield record
    finally:
        record.unlink(missing_ok=True)


def serve(options: Options) -> None:
    listener = _listen(options.port, options.lan)
    port, token = listener.getsockname()[1], os.environ.get("PANFUSION_TOKEN", "").strip() or secrets.token_urlsafe(24)
    hosts, tls, facts = ["127.0.0.1", "localhost"], {}, {}
    if options.lan:
        from . import lan

        identity = lan.identity()
        token, hosts, facts = identity.token, lan.names(), {"fingerprint": identity.fingerprint}
        tls = {"ssl_certfile": identity.certificate, "ssl_keyfile": identity.key}
    # uvicorn raises the signal again after it has stopped. As an exception, it lets the clean-up run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    named = options.model[0] and choice.described(choice.find(options.model[0])).name

    with ExitStack() as stack:
        jobs, owners = Jobs(stack.enter_context(_job_folder(options)), options.quota), Owners()
        dispatcher = Dispatcher(jobs, options.model, options.idle)
        stack.callback(dispatcher.close)

        def default_model() -> str:
            return named or choice.described(choice.default(dispatcher.machine)).name

        app = Guard(create_app(dispatcher, default_model, owners), token, hosts, options.lan)
        settings: dict[str, Any] = {"proxy_headers": False, "ws": "none", "timeout_graceful_shutdown": 2, **tls}
        server = uvicorn.Server(uvicorn.Config(app, http=Connection, log_level="warning", **settings))

        def end_with_owners() -> None:
            owners.wait()
            server.should_exit = True

        if options.parent is not None:
            owners.add(options.parent)
            threading.Thread(target=end_with_owners, daemon=True).start()
        if options.lan:
            announce = stack.enter_context(lan.announced(port))

            def keep_announcing() -> None:
                while not server.should_exit:
                    about = {"version": panfusion.__version__, "device": dispatcher.machine.name, "port": str(port)}
                    announce(facts | about | {"model": default_model(), "name": socket.gethostname()})
                    time.sleep(2)

            threading.Thread(target=keep_announcing, daemon=True).start()
        record = stack.enter_context(_recorded(facts | {"port": port, "token": token}))
        if options.lan:
            hint = f"For the string that pairs an add-on with it, run: panfusion pair --port {port}"
            print(f"Serving {default_model()} at https://{lan.addresses()[0]}:{port}. {hint}", flush=True)
        else:
            print(f"Serving {default_model()} at http://127.0.0.1:{port}. The token is in {record}", flush=True)
        server.run([listener])
