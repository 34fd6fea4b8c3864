"""Makes the rows one after another, with one model kept loaded."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

from panfusion.errors import PanFusionError
from panfusion.models.store import ModelSpec

from ..tasks.requests import GenerateRequest
from ..terminal import Terminal
from .rows import Row

THUMBNAIL = 512  # pixels wide


@dataclass(frozen=True)
class Made:
    data: bytes
    thumbnail: bytes
    header: dict[str, str]


@dataclass(frozen=True)
class Failed:
    error: str


Outcome = Made | Failed


class Worker:
    def __init__(self, spec: ModelSpec) -> None:
        from ..tasks.runner import Runner

        self._runner = Runner(spec)

    def prepare(self, download: bool) -> Failed | None:
        """Load the model. If that fails, no row could succeed."""
        try:
            with Terminal() as terminal:
                terminal.may_download = download
                self._runner.models.prepare(None, terminal)
        except PanFusionError as error:
            return Failed(str(error))
        return None

    def make(self, request: GenerateRequest) -> Outcome:
        try:
            result = self._runner.run(request)
            return Made(result.encode(request.format), result.thumbnail(THUMBNAIL), result.header)
        except PanFusionError as error:
            return Failed(str(error))
        except Exception as error:  # the row fails with the reason, and the next one runs
            logging.getLogger(__name__).exception("a row failed")
            return Failed(f"{type(error).__name__}: {error}")


def make_here(rows: list[Row], spec: ModelSpec) -> Iterator[tuple[Row, Outcome]]:
    if not rows:
        return
    worker = Worker(spec)
    if failure := worker.prepare(rows[0].settings.download):
        raise PanFusionError(failure.error)
    for row in rows:
        try:
            yield row, worker.make(row.request())
        except PanFusionError as error:
            yield row, Failed(str(error))
