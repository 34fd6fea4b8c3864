"""Work as generators.

A timer advances one from the panel and a loop from a script, and closing it cancels the work.
"""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

T = TypeVar("T")


@dataclass(frozen=True)
class Progress:
    message: str
    fraction: float = 0
    # (height, width, 3) uint8, top row first.
    picture: np.ndarray | None = field(default=None, compare=False)


Steps = Generator[Progress | None, None, T]


def in_thread(
    call: Callable[..., T], *args: object, if_abandoned: Callable[[T], object] | None = None
) -> Steps[T]:
    """Make one blocking call on a thread that ends with it. The call must not touch `bpy`."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call(*args))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while not wait([future], 0.01).done:
            yield None
    except (GeneratorExit, KeyboardInterrupt):
        if if_abandoned is not None:
            future.add_done_callback(lambda _: future.exception() or if_abandoned(future.result()))
        raise
    return future.result()
