"""The backend's HTTP interface."""

import base64
import hashlib
import http.client
import ipaddress
import json
import os
import re
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar
from urllib.parse import urlsplit

from . import Problem
from .schema import API, Answer, Job, Listing, Request, Status

DEFAULT_PORT = 8765
MAX_BODY = 256 * 2**20
PIECE = 3 * 2**18  # bytes: a multiple of three, so that the pieces' base64 can be joined

Answered = TypeVar("Answered", bound=Answer)


class Unreachable(Problem):
    pass


class Mismatch(Problem):
    pass


def _fingerprint_of(peer: socket.socket) -> str | None:
    certificate = peer.getpeercert(binary_form=True) if isinstance(peer, ssl.SSLSocket) else None
    return hashlib.sha256(certificate).hexdigest() if certificate else None


def _as_json(body: Mapping[str, object]) -> Iterator[bytes]:
    """In small pieces: one long call would hold Python's lock, and stall Blender's interface."""
    yield json.dumps({name: value for name, value in body.items() if not isinstance(value, bytes)})[
        :-1
    ].encode()
    for name, value in body.items():
        if isinstance(value, bytes):
            yield f', "{name}": "'.encode()
            yield from (
                base64.b64encode(value[start : start + PIECE])
                for start in range(0, len(value), PIECE)
            )
            yield b'"'
    yield b"}"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    secure: bool = False

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Reads `host`, `host:port`, a URL or an IPv6 address, as they get pasted."""
        text = "".join(text.split())
        if text.count(":") > 1 and "[" not in text and "/" not in text:
            text = f"[{text}]"
        try:
            parts = urlsplit(text if "://" in text else f"http://{text}")
            if parts.hostname and parts.scheme in ("http", "https"):
                secure = parts.scheme == "https"
                return cls(parts.hostname, parts.port or (443 if secure else DEFAULT_PORT), secure)
        except ValueError:
            pass
        raise Problem(f"'{text}' is not a backend address. Write it as host:port")

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Pairing:
    """What `panfusion pair` prints."""

    address: Address
    fingerprint: str  # the SHA-256 of the backend's certificate
    token: str = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "Pairing":
        match = re.search(
            r"panfusion://([^#]+)#([0-9a-f]{64})\.(.+)", "".join(text.split()).strip("'\"`<>“”")
        )
        if match is None:
            raise Problem(
                "That is not a whole pairing string. Run 'panfusion pair' on the backend, and "
                "paste its line"
            )
        return cls(Address.parse(match[1]), match[2], match[3])


@dataclass(frozen=True)
class Client:
    """Uses `http.client`, which follows neither proxies nor redirects, so the token goes to this
    address alone.

    With a `fingerprint`, it goes only to the holder of that certificate, at whatever address.
    """

    address: Address
    token: str = field(default="", repr=False)
    fingerprint: str = ""

    def _connect(self, timeout: float) -> http.client.HTTPConnection:
        connection: http.client.HTTPConnection
        patience = min(timeout, 5)
        if self.fingerprint:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE  # it is checked by its hash instead
            connection = http.client.HTTPSConnection(
                self.address.host, self.address.port, timeout=patience, context=context
            )
        elif self.address.secure:
            connection = http.client.HTTPSConnection(
                self.address.host, self.address.port, timeout=patience
            )
        else:
            connection = http.client.HTTPConnection(
                self.address.host, self.address.port, timeout=patience
            )
        connection.connect()
        connection.sock.settimeout(timeout)
        if self.fingerprint and _fingerprint_of(connection.sock) != self.fingerprint:
            connection.close()
            raise Problem(
                f"What answers at {self.address} is not the backend that you paired with. "
                "Pair again"
            )
        return connection

    def fetch(
        self, method: str, path: str, body: Request | None = None, timeout: float = 90
    ) -> bytes:
        """Any bytes in `body` are sent in base64."""
        if not self.token.isprintable():
            raise Problem(
                "The backend's token holds a line break or another control character. "
                "Paste it again"
            )
        if not (self.fingerprint or self.address.secure or self.address.is_loopback):
            raise Problem(
                f"{self.address} is on the network. Paste its pairing string in the add-on's "
                "preferences"
            )
        headers = {
            "Authorization": f"Bearer {self.token}".encode(),
            "Content-Type": b"application/json",
        }
        headers["X-Client"] = str(os.getpid()).encode()
        try:
            with closing(self._connect(timeout)) as connection:
                # A backend knows its own addresses, but not every name that a studio gives it.
                if self.fingerprint:
                    headers["Host"] = str(
                        Address(connection.sock.getpeername()[0], self.address.port)
                    ).encode()
                pieces = [] if body is None else list(_as_json(body))
                size = sum(map(len, pieces))
                headers["Content-Length"] = str(size).encode()
                if size > MAX_BODY:
                    raise Problem(
                        f"The pictures are more than the backend takes, {MAX_BODY >> 20} MiB. "
                        "Use smaller ones"
                    )
                connection.request(method, f"/v1/{path}", pieces, headers)
                response = connection.getresponse()
                data = response.read()
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise Unreachable(
                f"No backend answers at {self.address} ({error}). Is 'panfusion serve' running?"
            ) from error
        if response.status == 401:
            raise Problem(
                f"The backend at {self.address} refused the token. "
                "Pair again, or set PANFUSION_TOKEN"
            )
        if response.status >= 300:
            with self._reading():
                detail = json.loads(data).get("detail", response.reason)
            raise Problem(f"The backend refused the request: {detail}")
        return data

    def _stranger(self) -> Problem:
        return Problem(
            f"What answers at {self.address} is not a PanFusion backend. Check the address"
        )

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise self._stranger() from error

    def _read(self, kind: type[Answered], data: bytes) -> Answered:
        with self._reading():
            return kind.from_json(json.loads(data))

    def submit(self, request: Request) -> Job:
        return self._read(Job, self.fetch("POST", "jobs", request))

    def job(self, job_id: str) -> Job:
        return self._read(Job, self.fetch("GET", f"jobs/{job_id}"))

    def models(self) -> list[Listing]:
        data = self.fetch("GET", "models")
        with self._reading():
            return [Listing.from_json(model) for model in json.loads(data)]

    def check(self) -> Status:
        """The backend's status, if it is one that this add-on can use."""
        status = self._read(Status, self.fetch("GET", "status", timeout=5))
        if status.name != "panfusion":
            raise self._stranger()
        if not status.oldest_api <= API <= status.api:
            older = "backend" if status.api < API else "add-on"
            raise Mismatch(
                f"The backend's version, {status.version}, does not fit this add-on. "
                f"Update the {older}"
            )
        return status
