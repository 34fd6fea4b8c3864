"""The queue. Clients take turns, and every accepted job is on disk before it is acknowledged."""

import logging
import secrets
import sqlite3
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from panfusion.errors import PanFusionError
from panfusion.runtime.files import write
from panfusion.runtime.monitor import Stage

from ..tasks.requests import TaskRequest

MAX_WAITING = 32  # of one client
MAX_WAITING_IN_ALL = 256
MAX_KEPT = 1000  # results, and as many jobs that ended with none
MAX_STARTS = 3  # a job that was running each time the service died is not tried again

State = Literal["queued", "running", "done", "failed", "cancelled"]


class Job(BaseModel):
    id: str
    seed: int
    format: str
    state: State = "queued"
    place: int | None = Field(None, description="While it is queued: 1 is next")
    stage: str = Field("", description="What is being done now")
    stage_progress: float = 0.0
    progress: float = Field(0.0, description="Of the model's steps, from 0 to 1")
    previews: int = Field(0, description="How many there have been; /preview gives the latest")
    notes: list[str] = []
    error: str | None = None
    needs: str | None = Field(None, description="The model that must be downloaded first")
    header: dict[str, str] = Field({}, description="What the result records")


class Entry(BaseModel):
    """A job, and what the queue knows of it."""

    format: Literal[1] = 1
    job: Job
    client: str
    turn: int  # jobs run in the order of their turns, and a client has one job in each
    size: int = 0  # bytes, of the result
    starts: int = 0
    collected: bool = False  # whether its result has been fetched

    @property
    def is_open(self) -> bool:
        return self.job.state in ("queued", "running")


def _least_wanted(entries: list[Entry], newest: Entry, *, by_size: bool) -> Entry:
    """The oldest that has been fetched, or else the oldest of the client that holds most."""
    for entry in entries:
        if entry.collected:
            return entry
    held = Counter[str]()
    for entry in (*entries, newest):
        held[entry.client] += entry.size if by_size else 1
    return max(entries, key=lambda entry: held[entry.client])


class QueueFullError(PanFusionError):
    pass


class StorageError(PanFusionError):
    pass


class Jobs:
    """Answers from memory, and writes through to SQLite."""

    def __init__(self, folder: Path, quota: float) -> None:
        self.folder = folder
        self._quota = quota
        self._lock = threading.RLock()
        self._execute("create table if not exists jobs (id text primary key, entry text)")
        rows = self._execute("select entry from jobs order by rowid")
        self._entries = {
            entry.job.id: entry for (text,) in rows for entry in [Entry.model_validate_json(text)]
        }
        self._turn = min(
            (entry.turn for entry in self._entries.values() if entry.is_open), default=0
        )
        for entry in list(self._entries.values()):
            if entry.job.state == "running" and entry.starts >= MAX_STARTS:
                self.end(
                    entry.job,
                    "failed",
                    f"the backend stopped {MAX_STARTS} times while it ran this job",
                )
            elif entry.job.state == "running":
                entry.job.state = "queued"
        wanted = {self.request_file(one.job) for one in self._entries.values() if one.is_open}
        done = [one.job for one in self._entries.values() if one.job.state == "done"]
        wanted.update(map(self.result, done), map(self.thumbnail, done))
        for file in set(folder.iterdir()) - wanted:  # what a kill left half done
            if not file.name.startswith("jobs."):
                file.unlink()

    def _execute(self, statement: str, *values: str) -> list[tuple[str]]:
        try:
            with closing(sqlite3.connect(self.folder / "jobs.sqlite")) as database, database:
                return database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise StorageError(f"the backend cannot store its jobs: {error}") from error

    def _save(self, entry: Entry) -> None:
        statement = (
            "insert into jobs values (?, ?) on conflict (id) do update set entry = excluded.entry"
        )
        self._execute(statement, entry.job.id, entry.model_dump_json())

    def _try_to_save(self, entry: Entry) -> None:
        """On a full disk the job still moves on, in memory."""
        try:
            self._save(entry)
        except StorageError as error:
            logging.getLogger(__name__).warning("%s", error)

    def request_file(self, job: Job) -> Path:
        return self.folder / f"{job.id}.json"

    def result(self, job: Job) -> Path:
        return self.folder / f"{job.id}.{job.format}"

    def thumbnail(self, job: Job) -> Path:
        return self.folder / f"{job.id}.thumbnail"

    def _delete_result(self, job: Job) -> None:
        for file in (self.result(job), self.thumbnail(job)):
            file.unlink(missing_ok=True)

    def waiting(self) -> list[Entry]:
        queued = (entry for entry in list(self._entries.values()) if entry.job.state == "queued")
        return sorted(queued, key=lambda entry: entry.turn)

    def get(self, job_id: str) -> Job | None:
        if (entry := self._entries.get(job_id)) is None:
            return None
        entry.job.place = next(
            (place for place, one in enumerate(self.waiting(), 1) if one is entry), None
        )
        return entry.job

    def _check_room(self, client: str) -> None:
        waiting = self.waiting()
        if sum(entry.client == client for entry in waiting) >= MAX_WAITING:
            raise QueueFullError(f"{MAX_WAITING} of your jobs are already waiting; try again later")
        if len(waiting) >= MAX_WAITING_IN_ALL:
            raise QueueFullError(f"{MAX_WAITING_IN_ALL} jobs are already waiting; try again later")

    def submit(self, request: TaskRequest, client: str) -> Job:
        job = Job(id=secrets.token_hex(8), seed=request.seed, format=request.format)
        with self._lock:
            self._check_room(client)
            own = [
                entry.turn + 1
                for entry in self._entries.values()
                if entry.client == client and entry.is_open
            ]
            entry = Entry(job=job, client=client, turn=max([self._turn, *own]))
            try:
                write(self.request_file(job), request.model_dump_json().encode())
                self._save(entry)
            except PanFusionError as error:
                self.request_file(job).unlink(missing_ok=True)
                raise StorageError(
                    f"the backend cannot store the job: {error.__cause__}"
                ) from error
            self._entries[job.id] = entry
        return self.get(job.id) or job

    def start_next(self) -> Job | None:
        with self._lock:
            for entry in self.waiting()[:1]:
                entry.job.state = "running"
                entry.job.stage = Stage.STARTING.value
                self._turn = entry.turn
                return entry.job
        return None

    def count_start(self, job: Job) -> None:
        """Note that the worker has taken the job up.

        Until then, the job cannot be why the service stops.
        """
        with self._lock:
            if (entry := self._entries.get(job.id)) is not None and entry.is_open:
                entry.starts += 1
                self._try_to_save(entry)

    def end(self, job: Job, state: State, error: str | None = None) -> None:
        """A job that has already ended is left as it is."""
        with self._lock:
            if (entry := self._entries.get(job.id)) is not None and entry.is_open:
                entry.size = self.result(job).stat().st_size if state == "done" else 0
                ended = job.model_copy(update={"state": state, "error": error, "stage": ""})
                # Before any client can learn of it.
                self._try_to_save(entry.model_copy(update={"job": ended}))
                job.error = error
                job.stage = ""
                job.state = state
                self.request_file(job).unlink(missing_ok=True)
                self._prune(entry)
            if job.state != "done":
                self._delete_result(job)

    def collect(self, job: Job) -> None:
        """Note that a result has been fetched. It is then among the first to make way."""
        with self._lock:
            if (entry := self._entries.get(job.id)) is not None and not entry.collected:
                entry.collected = True
                self._try_to_save(entry)

    def _prune(self, newest: Entry) -> None:
        """Jobs with a result and jobs with none are counted apart, so neither kind pushes the other
        out.
        """
        ended = [
            entry for entry in self._entries.values() if not entry.is_open and entry is not newest
        ]
        alike = [
            entry for entry in ended if (entry.job.state == "done") == (newest.job.state == "done")
        ]
        size = newest.size + sum(entry.size for entry in alike)
        while alike and (size > self._quota or len(alike) >= MAX_KEPT):
            leaving = _least_wanted(alike, newest, by_size=size > self._quota)
            alike = [entry for entry in alike if entry is not leaving]
            size -= leaving.size
            del self._entries[leaving.job.id]
            try:
                self._delete_result(leaving.job)
                self._execute("delete from jobs where id = ?", leaving.job.id)
            except (OSError, StorageError) as error:
                logging.getLogger(__name__).warning("%s", error)
