"""Hands jobs to the worker process one at a time, and outlives it."""

import multiprocessing
import signal
import threading
import time
from typing import Any

from panfusion.models.choice import Machine

from . import worker
from .jobs import Job, Jobs

GRACE = 60  # seconds that a cancelled job has to reach its next step, before its worker is killed


def _death(code: int | None) -> str:
    if code is not None and code < 0:
        name = signal.Signals(-code).name
        return f"the worker process was ended by {name}" + ", as when memory runs out" * (name == "SIGKILL")
    return f"the worker process ended with status {code}"


class Dispatcher:
    """All that touches the worker happens on one thread."""

    def __init__(self, jobs: Jobs, model: tuple[Any, ...], idle: float) -> None:
        self.jobs, self._model, self._idle = jobs, model, idle
        self.machine, self.loaded = Machine(), False
        self.running: Job | None = None
        self.preview = b""
        self.wake, self._unload, self._closing = threading.Event(), threading.Event(), threading.Event()
        self.ready = threading.Event()
        self._unloaded = threading.Condition()
        self._process: Any = None
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """A job that is running stays on disk, and runs again at the next start."""
        self._closing.set()
        self.wake.set()
        self._thread.join()

    def unload(self) -> bool:
        """Free the model's memory now or, if there is work, once that is done. Returns whether it is free."""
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
        self._process = context.Process(target=worker.main, args=(theirs, self._model), daemon=True)
        self._process.start()
        theirs.close()

    def _kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._connection.close()
        self._process, self.loaded = None, False

    def _free(self) -> None:
        self._unload.clear()
        if self.loaded and self.machine.device == "cpu" and self._process.is_alive():
            self._connection.send(("unload",))
            self.loaded = False
        elif self.loaded:  # only the end of a process gives back all that it holds of a GPU
            self._kill()
        with self._unloaded:
            self._unloaded.notify_all()

    def _heard(self, job: Job | None, kind: str, *details: Any) -> bool:
        """Take in a message from the worker. Returns whether the job is over."""
        if kind == "ready":
            self.machine = details[0]
        elif job is None:
            print(details[0], flush=True)
        elif kind == "started":
            self.jobs.count_start(job)
        elif kind == "progress":
            job.stage, job.stage_progress = details if job.state == "running" else ("", 0)
            job.progress = details[1] if job.stage in ("Generating", "Stepping") else job.progress
        elif kind == "note":
            job.notes.append(details[0])
        elif kind == "preview":
            self.preview, job.previews = details[0], job.previews + 1
        elif kind == "done":
            job.header, job.progress = details[0], 1 if job.state == "running" else job.progress
            self.jobs.end(job, "done")
        else:
            job.needs = details[1]
            self.jobs.end(job, "cancelled" if kind == "cancelled" else "failed", details[0])
        self.ready.set()
        if kind == "broken":
            self._kill()
        return kind in ("done", "failed", "cancelled", "broken")

    def _run(self, job: Job) -> None:
        if self._process is None or not self._process.is_alive():
            self._spawn()
        self.running, self.preview, self.loaded, deadline = job, b"", True, None
        try:
            self._connection.send(("run", self.jobs.request_file(job), self.jobs.result(job), self.jobs.thumbnail(job)))
            while not self._closing.is_set():
                if self._connection.poll(0.02) and self._heard(job, *self._connection.recv()):
                    return
                if job.state == "cancelled" and deadline is None:
                    self._connection.send(("cancel",))
                    deadline = time.monotonic() + GRACE
                elif deadline is not None and time.monotonic() > deadline:
                    self._process.kill()
        except (EOFError, OSError):
            self._process.join(5)
            death = _death(self._process.exitcode)
            self._kill()
            self.jobs.end(job, "failed", death)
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
                    self._heard(None, *self._connection.recv())
                if self._unload.is_set() or (self.loaded and time.monotonic() - last > self._idle):
                    self._free()
            except (EOFError, OSError):
                self._kill()
            self.wake.wait(0.2)
        self._kill()
