"""Reaches the chosen backend, and sees one job through."""

import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from . import NeedsDownload, Problem, local
from .client import Address, Client, Pairing, Unreachable
from .schema import Job, Request
from .steps import Progress, Steps, in_thread

PATIENCE = 15  # seconds that a remote backend may be silent during a job, as when it restarts
ZIP_START = b"PK"
EXR_START = b"v/1\x01"


@dataclass(frozen=True)
class Backend:
    """Where to send jobs.

    With no address, it is a local backend, which `program` starts if none runs.
    """

    address: str = ""
    token: str = field(default="", repr=False)
    program: str = ""
    online: bool = False
    pairing: str = field(default="", repr=False)

    @property
    def is_local(self) -> bool:
        return not self.address.strip() and not self.pairing.strip()

    def _client(self) -> Client:
        if self.pairing.strip():
            paired = Pairing.parse(self.pairing)
            client = Client(
                Address.parse(self.address) if self.address.strip() else paired.address,
                paired.token,
                paired.fingerprint,
            )
        else:
            client = Client(Address.parse(self.address), self.token.strip())
            if client.address.host in ("127.0.0.1", "localhost"):
                for known in local.recorded():
                    if known.address.port == client.address.port:
                        client = Client(
                            client.address, client.token or known.token, known.fingerprint
                        )
        if not (client.address.is_loopback or self.online):
            raise Problem(
                f"{client.address} is on the network. Turn on Allow Online Access in Preferences "
                "> System"
            )
        return client

    def connect(self) -> Steps[Client]:
        yield Progress("Connecting")
        if self.is_local:
            return (yield from local.connect(self.program, self.online))
        client = self._client()
        yield from in_thread(client.check)
        return client


@dataclass(frozen=True)
class Result:
    data: bytes  # an EXR, or the zip of an exploration
    thumbnail: np.ndarray
    header: dict[str, str]
    notes: list[str]


def _picture(client: Client, job: Job) -> np.ndarray:
    """As a PPM, since Blender can decode other formats only on its own thread."""
    data = client.fetch("GET", f"jobs/{job.id}/preview?format=ppm")
    width, height = map(int, re.findall(rb"\s(\d+)", data[:20])[:2])
    return np.frombuffer(data[-3 * width * height :], np.uint8).reshape(height, width, 3)


def _cancel(client: Client, job: Job) -> None:
    def send() -> None:
        with suppress(Problem):  # a backend that is gone has nothing to cancel
            client.fetch("POST", f"jobs/{job.id}/cancel", timeout=2)

    thread = threading.Thread(target=send)
    thread.start()
    thread.join(0.05)


def _follow(client: Client, job: Job) -> Steps[Job]:
    previews_shown = 0
    last_heard = time.monotonic()
    while job.state in ("queued", "running"):
        picture = None
        if job.previews > previews_shown:
            with suppress(Problem):  # the job has just moved on
                picture = yield from in_thread(_picture, client, job)
                previews_shown = job.previews
        message = f"Number {job.place} in the queue" if job.place else job.stage
        yield Progress(message, job.stage_progress, picture)
        try:
            job = yield from in_thread(client.job, job.id)
            last_heard = time.monotonic()
        except Unreachable:
            if client.address.is_loopback or time.monotonic() - last_heard > PATIENCE:
                raise
    return job


def generate(client: Client, request: Request) -> Steps[Result]:
    job = yield from in_thread(
        client.submit, request, if_abandoned=lambda job: _cancel(client, job)
    )
    try:
        job = yield from _follow(client, job)
    except (GeneratorExit, KeyboardInterrupt):
        _cancel(client, job)
        raise
    if job.needs:
        raise NeedsDownload(job.needs)
    if job.state != "done":
        raise Problem(f"Generation failed: {job.error or 'it was cancelled on the backend'}")
    yield Progress("Fetching", 1)
    data = yield from in_thread(client.fetch, "GET", f"jobs/{job.id}/result")
    if not data.startswith(ZIP_START if request.get("task") == "explore" else EXR_START):
        raise Problem(
            "The backend's result is of the wrong kind. Update the backend and the add-on"
        )
    thumbnail = yield from in_thread(_picture, client, job)
    return Result(data, thumbnail, job.header, job.notes)
