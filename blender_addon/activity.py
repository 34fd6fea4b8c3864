"""What the panels show of the work in hand. None of it is saved."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .link import NeedsDownload, Problem
from .link.discovery import Found
from .link.schema import Listing
from .link.steps import Progress, Steps


@dataclass(frozen=True)
class Draft:
    """A seed that has been tried at a small size."""

    seed: int
    finish: Callable[..., Steps[str]]  # makes its world


@dataclass
class Activity:
    steps: Steps[str] | None = None  # the work that runs in the background
    needs_scene: bool = True  # False for work that goes on when another file is opened
    progress: Progress = field(default_factory=lambda: Progress(""))
    note: str = ""  # how the last ended
    failed: bool = False
    needs_download: bool = False
    pictures: dict[str, np.ndarray] = field(default_factory=dict)  # by their place in the panel
    drafts: list[Draft] = field(default_factory=list)  # their thumbnails wait to be picked
    models: list[Listing] = field(default_factory=list)
    # The backends on the network, once they have been searched for.
    found: list[Found] | None = None

    def stop(self, note: str = "", *, failed: bool = False) -> None:
        steps = self.steps
        self.steps = None
        if steps is not None:
            steps.close()
        self.note = note
        self.failed = failed
        self.needs_download = False
        self.pictures.pop("live", None)

    @property
    def has_succeeded(self) -> bool:
        return not (self.failed or self.needs_download)

    def advance(self) -> None:
        """Take one step of the work.

        When that is the last, `steps` becomes None and the note says how it ended.
        """
        assert self.steps is not None
        try:
            progress = next(self.steps)
        except StopIteration as end:
            self.stop(end.value)
        except NeedsDownload as need:
            self.stop(str(need))
            self.needs_download = True
        except Problem as problem:
            self.stop(str(problem), failed=True)
        except BaseException as error:
            self.stop(
                f"Something unforeseen went wrong: {error!r}. See the system console", failed=True
            )
            raise
        else:
            self.progress = progress or self.progress
            if progress and progress.picture is not None:
                self.pictures["live"] = progress.picture

    def forget_scene(self) -> None:
        if self.needs_scene or self.steps is None:
            self.stop()
        self.pictures.clear()
        self.drafts.clear()


activity = Activity()
