"""What the command and the worker do as they start."""

import atexit
import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def tolerate_any_text() -> None:
    """Output that is redirected on Windows has a code page that lacks most letters.

    Those are then escaped.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def importing() -> Iterator[None]:
    """The heavy libraries make a million lasting objects, which the garbage collector would search
    again and again.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        # Frozen objects are never freed, and OpenImageIO would list its own as leaks when Python
        # ends.
        atexit.unregister(gc.unfreeze)
        atexit.register(gc.unfreeze)
        gc.enable()
