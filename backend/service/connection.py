"""Closes a connection whose request stalls. uvicorn itself would wait for it for ever."""

import asyncio

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

PATIENCE = 20.0  # seconds that a request may be silent
MIN_RATE = 1000  # bytes a second: a slower trickle uses the patience up too


class Connection(H11Protocol):
    _deadline = 0.0
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.time() + PATIENCE
        self._watch()

    def data_received(self, data: bytes) -> None:
        self._deadline = min(self._deadline + len(data) / MIN_RATE, self.loop.time() + PATIENCE)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._deadline = self.loop.time() + PATIENCE
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        super().connection_lost(exc)

    def _watch(self) -> None:
        now = self.loop.time()
        # The request is whole, and it is the service's turn.
        if self.conn.their_state not in (h11.IDLE, h11.SEND_BODY):
            self._deadline = now + PATIENCE
        if now >= self._deadline:
            self.transport.close()
        else:
            self._timer = self.loop.call_at(self._deadline, self._watch)
