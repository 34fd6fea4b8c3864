"""Progress in the terminal."""

import sys
from typing import Self

from tqdm import tqdm

from panfusion.monitor import Monitor


class Terminal(Monitor):
    def __init__(self) -> None:
        self._bar: tqdm | None = None
        self._stage = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def progress(self, stage: str, done: float = 0, total: float = 0) -> None:
        if self._bar is None or stage != self._stage:
            self.__exit__()
            unit, shape = "B" if stage.startswith("Downloading") else "step", None if total else "{desc}"
            self._bar = tqdm(desc=stage, total=total, unit=unit, unit_scale=unit == "B", leave=False, bar_format=shape)
            self._stage = stage
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def say(self, message: str) -> None:
        tqdm.write(" ".join(message.split()), sys.stderr)
