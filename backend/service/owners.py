"""The processes for whose sake a backend runs."""

import time
from contextlib import suppress

import psutil


class Owners:
    def __init__(self) -> None:
        self._processes: dict[int, psutil.Process] = {}

    def add(self, pid: int) -> None:
        with suppress(psutil.Error, ValueError, OverflowError):
            self._processes[pid] = psutil.Process(pid)

    def discard(self, pid: int) -> None:
        self._processes.pop(pid, None)

    def wait(self) -> None:
        """Return when the last has ended or left."""
        while self._processes:
            for pid, process in list(self._processes.items()):
                with suppress(psutil.NoSuchProcess):
                    if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                        continue
                self.discard(pid)
            time.sleep(0.1)
