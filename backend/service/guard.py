"""Turns away, before any body is read, whoever is not one of this user's programs."""

import ipaddress
import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_BODY = 256 * 2**20


class Guard:
    """`hosts` are the names that the service goes by.

    With `any_address`, so is every IP address.
    """

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str], any_address: bool) -> None:
        self._app = app
        self._expected = f"Bearer {token}".encode()
        self._hosts = hosts
        self._any_address = any_address

    def _knows(self, host: str) -> bool:
        """A web page can point a name of its own at this computer, but cannot pass for an address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name.rstrip(".") in self._hosts or (
                self._any_address and bool(ipaddress.ip_address(name))
            )
        except ValueError:
            return False

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        if not self._knows(headers.get("host", "")):
            return 400, "the Host is not this backend's name or address"
        if "origin" in headers:
            return 403, "web pages may not use this backend"
        given = headers.get("authorization", "").encode("latin-1")
        if path != "/openapi.json" and not secrets.compare_digest(given, self._expected):
            return 401, "the token is missing or wrong"
        if "transfer-encoding" in headers:
            return 411, "a request must state its length"
        if int(headers.get("content-length", 0)) > MAX_BODY:
            return 413, f"a request may be {MAX_BODY // 2**20} MiB at most"
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = (
            self._refusal(scope["path"], Headers(scope=scope)) if scope["type"] == "http" else None
        )
        app = self._app if refusal is None else JSONResponse({"detail": refusal[1]}, refusal[0])
        await app(scope, receive, send)
