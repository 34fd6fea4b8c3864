"""A command's progress: as bars for people, or as JSON for programs."""

import json
import sys
import time
from typing import Self

from tqdm import tqdm

from panfusion.runtime.monitor import Monitor, Progress, Stage

JSON_INTERVAL = 0.2  # seconds


class Terminal(Monitor):
    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._label = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_bar()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def report(self, progress: Progress) -> None:
        if self._bar is None or progress.label != self._label:
            self._close_bar()
            in_bytes = progress.stage is Stage.DOWNLOADING
            self._bar = tqdm(
                desc=progress.label,
                total=progress.total,
                unit="B" if in_bytes else "step",
                unit_scale=in_bytes,
                leave=False,
                bar_format=None if progress.total else "{desc}",
            )
            self._label = progress.label
        self._bar.total = progress.total
        self._bar.update(progress.done - self._bar.n)

    def say(self, message: str) -> None:
        tqdm.write(" ".join(message.split()), sys.stderr)


class JsonProgress(Terminal):
    """Prints a line such as {"stage": "Downloading Diffusion360", "fraction": 0.5} in the place of
    a bar.
    """

    _next_line = 0.0

    def report(self, progress: Progress) -> None:
        if time.monotonic() >= self._next_line or progress.fraction >= 1:
            print(json.dumps({"stage": progress.label, "fraction": progress.fraction}), flush=True)
            self._next_line = time.monotonic() + JSON_INTERVAL
