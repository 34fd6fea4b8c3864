"""Hands jobs to the worker process one at a time, and outlives it."""

import multiprocessing
import signal
import threading
import time
from multiprocessing.process import BaseProcess

from panfusion.models.store import ModelSpec
from panfusion.runtime.machine import Machine
from panfusion.runtime.monitor import Progress, Stage

from . import worker
from .jobs import Job, Jobs
from .messages import (
    Cancel,
    Done,
    Event,
    Failed,
    Note,
    Outcome,
    Preview,
    Ready,
    Run,
    Started,
    Stopped,
    Unload,
)

GRACE = 60  # seconds that a cancelled job has to reach its next step, before its worker is killed
_COUNTED = (Stage.GENERATING, Stage.STEPPING)  # the stages that a job's `progress` follows


def _describe_exit(code: int | None) -> str:
    if code is not None and code < 0:
        name = signal.Signals(-code).name
        hint = ", as when memory runs out" if name == "SIGKILL" else ""
        return f"the worker process was ended by {name}{hint}"
    return f"the worker process ended with status {code}"


class Dispatcher:
    """All that touches the worker happens on one thread."""

    def __init__(self, jobs: Jobs, spec: ModelSpec, idle: float) -> None:
        self.jobs = jobs
        self._spec = spec
        self._idle = idle
        self.machine = Machine()
        self.loaded = False
        self.running: Job | None = None
        self.preview = b""
        self.wake = threading.Event()
        self._unload = threading.Event()
        self._closing = threading.Event()
        self.ready = threading.Event()
        self._unloaded = threading.Condition()
        self._process: BaseProcess | None = None
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """A job that is running stays on disk, and runs again at the next start."""
        self._closing.set()
        self.wake.set()
        self._thread.join()

    def unload(self) -> bool:
        """Free the model's memory now or, if there is work, once that is done.

        Returns whether it is free.
        """
        if busy := self.running is not None or bool(self.jobs.waiting()):
            self._unload.set()
        with self._unloaded:
            if self.loaded and not busy:
                self._unload.set()
                self.wake.set()
                self._unloaded.wait(5)
        return not (self.loaded or busy)

    def _spawn(self) -> None:
        self._kill()
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=worker.main, args=(theirs, self._spec), daemon=True)
        self._process.start()
        theirs.close()

    def _is_alive(self) -> bool:
        return self._process is not None and self._process.is_alive()

    def _kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
        self._process = None
        self.loaded = False

    def _free(self) -> None:
        self._unload.clear()
        if self.loaded and self.machine.device == "cpu" and self._is_alive():
            self._connection.send(Unload())
            self.loaded = False
        elif self.loaded:  # only the end of a process gives back all that it holds of a GPU
            self._kill()
        with self._unloaded:
            self._unloaded.notify_all()

    def _handle_idle(self, event: Event) -> None:
        """What a new worker says of itself."""
        match event:
            case Ready(machine):
                self.machine = machine
            case Failed(error):
                print(error, flush=True)
                self._kill()
        self.ready.set()

    def _handle(self, job: Job, event: Event) -> None:
        match event:
            case Ready(machine):
                self.machine = machine
            case Started():
                self.jobs.count_start(job)
            case Progress() if job.state == "running":
                job.stage = event.label
                job.stage_progress = event.fraction
                if event.stage in _COUNTED:
                    job.progress = event.fraction
            case Note(text):
                job.notes.append(text)
            case Preview(jpeg):
                self.preview = jpeg
                job.previews += 1
            case Done(header):
                job.header = header
                if job.state == "running":
                    job.progress = 1
                self.jobs.end(job, "done")
            case Stopped():
                self.jobs.end(job, "cancelled")
            case Failed(error, needs, is_fatal):
                job.needs = needs
                self.jobs.end(job, "failed", error)
                if is_fatal:
                    self._kill()
        self.ready.set()

    def _follow(self, job: Job, process: BaseProcess) -> None:
        """Return when the job is over, or the service closes."""
        deadline = None
        while not self._closing.is_set():
            if self._connection.poll(0.02):
                event = self._connection.recv()
                self._handle(job, event)
                if isinstance(event, Outcome):
                    return
            if job.state == "cancelled" and deadline is None:
                self._connection.send(Cancel())
                deadline = time.monotonic() + GRACE
            elif deadline is not None and time.monotonic() > deadline:
                process.kill()

    def _run(self, job: Job) -> None:
        if not self._is_alive():
            self._spawn()
        process = self._process
        assert process is not None
        self.running = job
        self.preview = b""
        self.loaded = True
        try:
            self._connection.send(
                Run(self.jobs.request_file(job), self.jobs.result(job), self.jobs.thumbnail(job))
            )
            self._follow(job, process)
        except (EOFError, OSError):
            process.join(5)
            cause = _describe_exit(process.exitcode)
            self._kill()
            self.jobs.end(job, "failed", cause)
        finally:
            self.running = None
            if self._process is None:  # what it was writing is of no use
                for partial in self.jobs.folder.glob(f".{job.id}.*.partial"):
                    partial.unlink()

    def _loop(self) -> None:
        self._spawn()  # so that torch is imported before the first job comes
        last = time.monotonic()
        while not self._closing.is_set():
            self.wake.clear()
            if (job := self.jobs.start_next()) is not None:
                self._run(job)
                last = time.monotonic()
                continue
            try:
                if self._process is not None and self._connection.poll():
                    self._handle_idle(self._connection.recv())
                if self._unload.is_set() or (self.loaded and time.monotonic() - last > self._idle):
                    self._free()
            except (EOFError, OSError):
                self._kill()
            self.wake.wait(0.2)
        self._kill()
