"""One generation, advanced by `tick()`. A timer calls it from the panel, and a loop from a script."""

import base64
import io
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import Problem, local
from .client import Address, Client


@dataclass(frozen=True)
class Backend:
    """Where to send jobs. With no address, it is a local backend, which `program` starts if none runs."""

    address: str = ""
    token: str = field(default="", repr=False)
    program: str = ""
    online: bool = False

    def connect(self) -> Generator[str, None, Client]:
        if not self.address.strip():
            return (yield from local.connect(self.program))
        address, token = Address.parse(self.address), self.token.strip()
        if not (address.is_loopback or self.online):
            raise Problem(f"{address} is on the network. Turn on Allow Online Access in Preferences > System")
        if not token and address.host in ("127.0.0.1", "localhost"):
            token = next((known.token for known in local.recorded() if known.address.port == address.port), "")
        client = Client(address, token)
        client.check()
        return client


class Generation:
    def __init__(self, backend: Backend, request: dict[str, Any], layout: np.ndarray | None) -> None:
        self.message, self.progress = "Connecting", 0.0
        if layout is not None:
            np.save(stream := io.BytesIO(), layout.astype(np.float32))
            request = request | {"layout": base64.urlsafe_b64encode(stream.getvalue()).decode()}
        self._steps = self._run(backend, request)

    def tick(self) -> bytes | None:
        """Do what can be done now. Returns the EXR once it is there, and raises `Problem` on failure."""
        try:
            self.message = next(self._steps)
        except StopIteration as end:
            return end.value
        return None

    def cancel(self) -> None:
        self._steps.close()

    def _run(self, backend: Backend, request: dict[str, Any]) -> Generator[str, None, bytes]:
        client = yield from backend.connect()
        job = client.call("POST", "jobs", request)
        path = f"jobs/{job['id']}"
        try:
            while job["state"] in ("queued", "running"):
                self.progress = job["progress"]
                yield (
                    "Waiting in the queue" if job["state"] == "queued" else "Generating" if self.progress else "Loading"
                )
                job = client.call("GET", path)
        except (GeneratorExit, KeyboardInterrupt):
            with suppress(Problem):  # a backend that is gone has nothing to cancel
                client.call("POST", f"{path}/cancel", timeout=2)
            raise
        if job["state"] != "done":
            raise Problem(f"Generation failed: {job['error'] or 'the job was cancelled on the backend'}")
        return client.fetch("GET", f"{path}/result")
