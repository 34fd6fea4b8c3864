"""Imports the heavy libraries quickly."""

import atexit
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
        # Frozen objects are never freed, and OpenImageIO would list its own as leaks when Python ends.
        atexit.unregister(gc.unfreeze)
        atexit.register(gc.unfreeze)
        gc.enable()
