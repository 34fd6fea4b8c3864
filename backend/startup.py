"""Imports the heavy libraries quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """They make a million lasting objects, which the garbage collector would search again and again."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
