"""The process that holds the model. It takes orders from the dispatcher, and ends when the service does."""

import io
import logging
import multiprocessing
import os
import signal
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from panfusion.errors import DownloadNeededError, PanFusionError
from panfusion.files import write
from panfusion.monitor import Cancelled, Monitor

from ..request import Request
from ..startup import importing, tolerate_any_text


class _Reporter(Monitor):
    wants_previews = True

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()  # downloads report from threads

    def _send(self, *message: Any) -> None:
        with self._lock:
            if self._connection.poll():  # all that is ever sent during a job is the order to cancel it
                raise Cancelled
            self._connection.send(message)

    def progress(self, stage: str, done: float = 0, total: float = 0) -> None:
        self._send("progress", stage, done / total if total else 0)

    def say(self, message: str) -> None:
        print(message, flush=True)
        self._send("note", message)

    def preview(self, picture: Any) -> None:
        picture.save(stream := io.BytesIO(), "JPEG", quality=85)
        self._send("preview", stream.getvalue())


def _run(
    runner: Any, connection: Connection, request_file: Path, result_file: Path, thumbnail: Path
) -> tuple[Any, ...]:
    try:
        stored = request_file.read_bytes()
    except FileNotFoundError:  # it was cancelled before it began
        return "cancelled", None, None
    try:
        request, reporter = Request.model_validate_json(stored), _Reporter(connection)
        result = runner.run(request, reporter)
        reporter.progress("Saving")
        write(thumbnail, result.thumbnail(256))
        write(result_file, result.encode(request.format))
    except Cancelled:
        return "cancelled", None, None
    except PanFusionError as error:
        return "failed", str(error), error.what if isinstance(error, DownloadNeededError) else None
    except Exception as error:  # the device may now be in any state, so the next job gets a new process
        logging.getLogger(__name__).exception("a job failed")
        return "broken", f"{type(error).__name__}: {error}", None
    return "done", result.header, None


def _end_with_the_service() -> None:
    if (service := multiprocessing.parent_process()) is not None:
        service.join()
        os._exit(0)


def main(connection: Connection, model: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the service too
    tolerate_any_text()
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    with importing():
        from ..engine import loader
        from ..runner import Runner

    try:
        runner = Runner(*model)
    except PanFusionError as error:
        connection.send(("broken", str(error), None))
        return
    connection.send(("ready", runner.engine.machine))
    loader()  # so that the first job does not wait for it
    while True:
        try:
            while not connection.poll() and runner.engine.pipe is not None and runner.engine.pipe.compile_next():
                pass
            order, *arguments = connection.recv()
        except (EOFError, OSError):
            return
        if order == "run":
            connection.send(("started",))
            connection.send(_run(runner, connection, *arguments))
        elif order == "unload":
            runner.engine.unload()
