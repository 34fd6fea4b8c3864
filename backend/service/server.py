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
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import psutil
import uvicorn
from filelock import FileLock, Timeout

import panfusion
from panfusion.errors import PanFusionError
from panfusion.models import choice
from panfusion.models.store import ModelSpec
from panfusion.runtime.files import write
from panfusion.runtime.home import home

from .api import create_app
from .connection import Connection
from .dispatcher import Dispatcher
from .guard import Guard
from .jobs import Jobs
from .owners import Owners


@dataclass(frozen=True)
class Options:
    spec: ModelSpec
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
        raise PanFusionError(
            f"cannot listen on port {port}: {os.strerror(error.errno or 0)}"
        ) from error


def _private(folder: Path) -> Path:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


@contextmanager
def _job_folder(options: Options) -> Iterator[Path]:
    """The same options get the same folder again.

    A backend with a parent keeps nothing beyond its own end.
    """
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
def _recorded(facts: Mapping[str, object]) -> Iterator[Path]:
    folder = _private(home() / "backends")
    for other in folder.glob("*.json"):  # a backend that was killed could not clean up
        with suppress(OSError, ValueError, KeyError):
            if not psutil.pid_exists(json.loads(other.read_bytes())["pid"]):
                other.unlink()
    record = folder / f"{facts['port']}.json"
    write(home() / "python", sys.executable.encode(), private=True)
    write(record, json.dumps({**facts, "pid": os.getpid()}).encode(), private=True)
    try:
        yield record
    finally:
        record.unlink(missing_ok=True)


@dataclass(frozen=True)
class _Access:
    """How clients reach the service, and prove who they are."""

    token: str = field(repr=False)
    hosts: list[str]
    certificate: Path | None = None
    key: Path | None = None
    fingerprint: str | None = None


def _access(on_lan: bool) -> _Access:
    if not on_lan:
        token = os.environ.get("PANFUSION_TOKEN", "").strip() or secrets.token_urlsafe(24)
        return _Access(token, hosts=["127.0.0.1", "localhost"])
    from . import lan

    identity = lan.identity()
    return _Access(
        identity.token, lan.names(), identity.certificate, identity.key, identity.fingerprint
    )


def _end_with_owners(owners: Owners, server: uvicorn.Server) -> None:
    owners.wait()
    server.should_exit = True


def _keep_announcing(
    announce: Callable[[dict[str, str]], None],
    facts: Callable[[], dict[str, str]],
    server: uvicorn.Server,
) -> None:
    while not server.should_exit:
        announce(facts())
        time.sleep(2)


def serve(options: Options) -> None:
    listener = _listen(options.port, options.lan)
    port = listener.getsockname()[1]
    access = _access(options.lan)
    # uvicorn raises the signal again after it has stopped. As an exception, it lets the clean-up
    # run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    chosen_model = options.spec.name and choice.model_of(choice.find(options.spec.name)).name

    with ExitStack() as stack:
        jobs = Jobs(stack.enter_context(_job_folder(options)), options.quota)
        dispatcher = Dispatcher(jobs, options.spec, options.idle)
        stack.callback(dispatcher.close)

        def default_model() -> str:
            return chosen_model or choice.model_of(choice.default(dispatcher.machine)).name

        def announcement() -> dict[str, str]:
            return {
                "fingerprint": access.fingerprint or "",
                "version": panfusion.__version__,
                "device": dispatcher.machine.name,
                "port": str(port),
                "model": default_model(),
                "name": socket.gethostname(),
            }

        owners = Owners()
        config = uvicorn.Config(
            Guard(
                create_app(dispatcher, default_model, owners),
                access.token,
                access.hosts,
                options.lan,
            ),
            http=Connection,
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=2,
            log_level="warning",
            ssl_certfile=access.certificate,
            ssl_keyfile=access.key,
        )
        server = uvicorn.Server(config)
        if options.parent is not None:
            owners.add(options.parent)
            threading.Thread(target=_end_with_owners, args=(owners, server), daemon=True).start()

        facts: dict[str, object] = {"port": port, "token": access.token}
        if options.lan:
            from . import lan

            announce = stack.enter_context(lan.announced(port))
            threading.Thread(
                target=_keep_announcing, args=(announce, announcement, server), daemon=True
            ).start()
            stack.enter_context(_recorded(facts | {"fingerprint": access.fingerprint}))
            hint = f"For the string that pairs an add-on with it, run: panfusion pair --port {port}"
            print(
                f"Serving {default_model()} at https://{lan.addresses()[0]}:{port}. {hint}",
                flush=True,
            )
        else:
            record = stack.enter_context(_recorded(facts))
            print(
                f"Serving {default_model()} at http://127.0.0.1:{port}. The token is in {record}",
                flush=True,
            )
        server.run([listener])
