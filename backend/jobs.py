"""The queue: jobs run one at a time, in the order they came."""

import logging
import secrets
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from panfusion.errors import PanFusionError
from panfusion.files import atomic

from .request import Request
from .runner import Runner

MAX_WAITING = 32
MAX_KEPT = 64  # ended jobs; the oldest are forgotten

State = Literal["queued", "running", "done", "failed", "cancelled"]


@dataclass
class Job:
    id: str
    seed: int
    state: State = "queued"
    progress: float = 0.0
    error: str | None = None


class QueueFullError(PanFusionError):
    pass


class Jobs:
    def __init__(self, runner: Runner, folder: Path) -> None:
        self.runner, self.folder = runner, folder
        self._jobs: dict[str, Job] = {}
        self._waiting: dict[str, Request] = {}
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1)

    def get(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    def result(self, job: Job) -> Path:
        return self.folder / f"{job.id}.exr"

    def submit(self, request: Request) -> Job:
        job = Job(secrets.token_hex(8), request.seed)
        with self._lock:
            if len(self._waiting) >= MAX_WAITING:
                raise QueueFullError(f"{MAX_WAITING} jobs are already waiting; try again later")
            ended = [old for old in self._jobs.values() if old.state not in ("queued", "running")]
            for old in ended[:-MAX_KEPT]:
                self.result(self._jobs.pop(old.id)).unlink(missing_ok=True)
            self._jobs[job.id], self._waiting[job.id] = job, request
        self._worker.submit(self._run, job)
        return job

    def cancel(self, job: Job) -> None:
        """A running job stops at its next step. One that has ended is left as it is."""
        self._end(job, "cancelled")

    def close(self) -> None:
        for job in list(self._jobs.values()):
            self.cancel(job)
        self._worker.shutdown()

    def _end(self, job: Job, state: State, error: str | None = None) -> None:
        with self._lock:
            self._waiting.pop(job.id, None)
            if job.state in ("queued", "running"):
                job.error, job.state = error, state

    def _run(self, job: Job) -> None:
        def progress(done: int, total: int) -> None:
            if job.state == "cancelled":
                raise CancelledError
            job.progress = done / total

        with self._lock:
            if (request := self._waiting.pop(job.id, None)) is None:
                return
            job.state = "running"
        try:
            exr = self.runner.run(request, progress)
            with atomic(self.result(job)) as path:
                path.write_bytes(exr)
        except CancelledError:
            pass
        except PanFusionError as error:
            self._end(job, "failed", str(error))
        except Exception as error:  # the job fails with the reason, and the next one runs
            logging.getLogger(__name__).exception("job %s failed", job.id)
            self._end(job, "failed", f"{type(error).__name__}: {error}")
        else:
            self._end(job, "done")
