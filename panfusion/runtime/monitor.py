"""How long work reports to whoever waits for it."""

import logging
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image


class Stage(Enum):
    """The parts of a job. The values are what users see, and no logic reads them."""

    STARTING = "Starting"
    DOWNLOADING = "Downloading"
    CONVERTING = "Converting"
    LOADING = "Loading"
    GENERATING = "Generating"
    RECOVERING = "Recovering the light"
    REPAIRING_POLES = "Repairing the poles"
    UPSCALING = "Upscaling"
    ADDING_DETAIL = "Adding detail"
    RESIZING = "Resizing"
    ESTIMATING_DEPTH = "Judging the depth"
    BUILDING_SCENE = "Building the scene"
    STEPPING = "Stepping"
    FILLING_HOLES = "Painting"
    SAVING = "Saving"


@dataclass(frozen=True)
class Progress:
    stage: Stage
    done: float = 0
    total: float = 0  # 0 if it is not known
    subject: str = ""  # what is being downloaded or saved

    @property
    def label(self) -> str:
        return f"{self.stage.value} {self.subject}".strip()

    @property
    def fraction(self) -> float:
        return self.done / self.total if self.total else 0


class Cancelled(BaseException):
    """Raised by a monitor to stop the work.

    Like an interrupt, it passes through handlers of errors.
    """


class Monitor:
    """Does nothing but log. The command and the service each have their own."""

    may_download = True
    wants_previews = False

    def progress(self, stage: Stage, done: float = 0, total: float = 0, subject: str = "") -> None:
        self.report(Progress(stage, done, total, subject))

    def report(self, progress: Progress) -> None:
        """Subclasses show it."""

    def say(self, message: str) -> None:
        logging.getLogger("panfusion").warning(message)

    def preview(self, picture: "Image") -> None:
        """A small picture of the panorama so far."""
