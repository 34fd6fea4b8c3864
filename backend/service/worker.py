"""The process that holds the model.

It takes orders from the dispatcher, and ends when the service does.
"""

import io
import logging
import multiprocessing
import os
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from PIL.Image import Image
from pydantic import TypeAdapter

from panfusion.errors import DownloadNeededError, PanFusionError
from panfusion.models.store import ModelSpec
from panfusion.runtime.files import write
from panfusion.runtime.monitor import Cancelled, Monitor, Progress, Stage

from ..startup import importing, tolerate_any_text
from ..tasks.requests import TaggedRequest, TaskRequest
from .messages import (
    Done,
    Event,
    Failed,
    Note,
    Order,
    Outcome,
    Preview,
    Ready,
    Run,
    Started,
    Stopped,
    Unload,
)

if TYPE_CHECKING:
    from ..tasks.runner import Runner

THUMBNAIL = 256  # pixels wide

_STORED_REQUEST: TypeAdapter[TaskRequest] = TypeAdapter(TaggedRequest)


class _Reporter(Monitor):
    wants_previews = True

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()  # downloads report from threads

    def _send(self, event: Event) -> None:
        with self._lock:
            if self._connection.poll():  # it can only be the order to cancel
                raise Cancelled
            self._connection.send(event)

    def report(self, progress: Progress) -> None:
        self._send(progress)

    def say(self, message: str) -> None:
        print(message, flush=True)
        self._send(Note(message))

    def preview(self, picture: Image) -> None:
        stream = io.BytesIO()
        picture.save(stream, "JPEG", quality=85)
        self._send(Preview(stream.getvalue()))


def _run(runner: "Runner", order: Run, reporter: _Reporter) -> Outcome:
    try:
        stored = order.request_file.read_bytes()
    except FileNotFoundError:  # it was cancelled before it began
        return Stopped()
    try:
        request = _STORED_REQUEST.validate_json(stored)
        result = runner.run(request, reporter)
        reporter.progress(Stage.SAVING)
        write(order.thumbnail_file, result.thumbnail(THUMBNAIL))
        write(order.result_file, result.encode(request.format))
    except Cancelled:
        return Stopped()
    except DownloadNeededError as error:
        return Failed(str(error), needs=error.what)
    except PanFusionError as error:
        return Failed(str(error))
    except Exception as error:
        # The device may now be in any state, so the next job gets a new process.
        logging.getLogger(__name__).exception("a job failed")
        return Failed(f"{type(error).__name__}: {error}", is_fatal=True)
    return Done(result.header)


def _next_order(runner: "Runner", connection: Connection) -> Order:
    while not connection.poll() and runner.models.use_pause():
        pass
    return connection.recv()


def _end_with_the_service() -> None:
    if (service := multiprocessing.parent_process()) is not None:
        service.join()
        os._exit(0)


def main(connection: Connection, spec: ModelSpec) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the service too
    tolerate_any_text()
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    with importing():
        from ..tasks.model_cache import import_painter
        from ..tasks.runner import Runner, import_task

    try:
        runner = Runner(spec)
    except PanFusionError as error:
        connection.send(Failed(str(error), is_fatal=True))
        return
    connection.send(Ready(runner.models.machine))
    # So that the first job does not wait for these. If one is broken, that job says why.
    with suppress(Exception):
        import_painter(family=None)
        import_task("generate")
    while True:
        try:
            order = _next_order(runner, connection)
        except (EOFError, OSError):
            return
        match order:  # a Cancel has been obeyed by the time that it is read
            case Run():
                connection.send(Started())
                connection.send(_run(runner, order, _Reporter(connection)))
            case Unload():
                runner.models.unload()
