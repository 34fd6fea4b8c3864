"""What the panels show of the work in hand. None of it is saved."""

from dataclasses import dataclass, field
from typing import Any

from .link.steps import Progress, Steps


@dataclass
class Activity:
    steps: Steps[str] | None = None  # the work that runs in the background
    progress: Progress = field(default_factory=lambda: Progress(""))
    note: str = ""  # how the last ended
    failed: bool = False
    needs_download: bool = False
    pictures: dict[str, Any] = field(default_factory=dict)  # by their place in the panel
    drafts: list[Any] = field(default_factory=list)  # the orders whose thumbnails wait to be picked
    models: list[dict[str, Any]] = field(default_factory=list)
    found: list[Any] | None = None  # the backends on the network, once they have been searched for

    def stop(self, note: str = "", *, failed: bool = False) -> None:
        steps, self.steps = self.steps, None
        if steps is not None:
            steps.close()
        self.note, self.failed, self.needs_download = note, failed, False
        self.pictures.pop("live", None)

    def forget_scene(self) -> None:
        self.stop()
        self.pictures.clear()
        self.drafts.clear()


activity = Activity()
