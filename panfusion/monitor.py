"""How long work reports to whoever waits for it."""

import logging
from typing import Any


class Cancelled(BaseException):
    """Raised by a monitor to stop the work. Like an interrupt, it passes through handlers of errors."""


class Monitor:
    """Does nothing but log. The command and the service each have their own."""

    may_download = True
    wants_previews = False

    def progress(self, stage: str, done: float = 0, total: float = 0) -> None:
        """`total` is 0 where it is not known."""

    def say(self, message: str) -> None:
        logging.getLogger("panfusion").warning(message)

    def preview(self, picture: Any) -> None:
        """A small PIL image of the panorama so far."""
