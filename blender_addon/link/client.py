"""The backend's HTTP interface."""

import http.client
import ipaddress
import json
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from . import Problem

DEFAULT_PORT = 8765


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
class Client:
    """Uses `http.client`, which follows neither proxies nor redirects, so the token goes to this address alone."""

    address: Address
    token: str = field(default="", repr=False)

    def fetch(self, method: str, path: str, body: Any = None, timeout: float = 30) -> bytes:
        kind = http.client.HTTPSConnection if self.address.secure else http.client.HTTPConnection
        if not self.token.isprintable():
            raise Problem("The backend's token holds a line break or another control character. Paste it again")
        headers = {"Authorization": f"Bearer {self.token}".encode(), "Content-Type": b"application/json"}
        try:
            with closing(kind(self.address.host, self.address.port, timeout=timeout)) as connection:
                connection.request(method, f"/v1/{path}", None if body is None else json.dumps(body), headers)
                response = connection.getresponse()
                data = response.read()
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            raise Problem(f"No backend answers at {self.address} ({error}). Is 'panfusion serve' running?") from error
        if response.status == 401:
            raise Problem(f"The backend at {self.address} refused the token. Set PANFUSION_TOKEN or the preference")
        if response.status >= 300:
            raise Problem(f"The backend refused the request: {self._parse(data).get('detail', response.reason)}")
        return data

    def _parse(self, data: bytes) -> dict[str, Any]:
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError) as error:
            raise Problem(f"What answers at {self.address} is not a PanFusion backend. Check the address") from error

    def call(self, method: str, path: str, body: Any = None, timeout: float = 30) -> dict[str, Any]:
        return self._parse(self.fetch(method, path, body, timeout))

    def check(self) -> None:
        if self.call("GET", "status", timeout=5).get("name") != "panfusion":
            raise Problem(f"What answers at {self.address} is not a PanFusion backend. Check the address")
