"""What the dispatcher and the worker process tell each other."""

from dataclasses import dataclass
from pathlib import Path

from panfusion.runtime.machine import Machine
from panfusion.runtime.monitor import Progress


@dataclass(frozen=True)
class Run:
    request_file: Path
    result_file: Path
    thumbnail_file: Path


class Cancel:
    """The only order that is sent during a job."""


class Unload:
    pass


Order = Run | Cancel | Unload


@dataclass(frozen=True)
class Ready:
    machine: Machine


class Started:
    pass


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Preview:
    jpeg: bytes


@dataclass(frozen=True)
class Done:
    header: dict[str, str]


class Stopped:
    """The job was cancelled."""


@dataclass(frozen=True)
class Failed:
    error: str
    needs: str | None = None  # the model that must be downloaded first
    is_fatal: bool = False  # the worker is of no more use


Outcome = Done | Stopped | Failed
Event = Ready | Started | Progress | Note | Preview | Outcome
