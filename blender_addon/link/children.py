"""The processes that the add-on starts. None outlives it."""

import atexit
import os
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from . import Problem
from .steps import Progress, Steps

_tools: set[subprocess.Popen[bytes]] = set()


def home() -> Path:
    return Path(os.environ.get("PANFUSION_HOME") or Path.home() / ".panfusion")


def start(
    command: Sequence[object], log: Path, extra: Mapping[str, str] | None = None
) -> subprocess.Popen[bytes]:
    # Blender's, and another backend's.
    unwanted = ("PYTHONPATH", "PYTHONHOME", "PANFUSION_TOKEN", "VIRTUAL_ENV")
    extra = extra or {}
    # The user's own come first, and an empty one unsets.
    merged = {"PYTHONUTF8": "1", **extra, **os.environ}
    environment = {
        key: value
        for key, value in merged.items()
        if key not in unwanted and (value or key not in extra)
    }
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        with log.open("wb") as output:
            return subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
    except OSError as error:
        raise Problem(f"{command[0]} could not be started: {error}") from error


def last_words(log: Path) -> str:
    """The end of a log, from its last error on.

    It is only shown: pip and uv report in no other way.
    """
    lines = [
        line.strip() for line in log.read_text("utf-8", "replace").splitlines() if line.strip()
    ][-8:]
    starts = [
        index
        for index, line in enumerate(lines)
        if line.lower().startswith(("error", "×", "panfusion:"))
    ]
    lines = lines[starts[-1] if starts else -1 :]
    said = " ".join(lines if len(lines) < 4 else [*lines[:2], lines[-1]])
    return re.sub(r"^(panfusion|error): ", "", said)[:400] or "it said nothing"


def tool_log() -> Path:
    return home() / "tool.log"


def run(
    command: Sequence[object],
    doing: str,
    fraction: Callable[[], float],
    extra: Mapping[str, str] | None = None,
) -> Steps[None]:
    """Run a tool to its end. `fraction` says how far it is."""
    log = tool_log()
    child = start(command, log, extra)
    _tools.add(child)
    try:
        while child.poll() is None:
            yield Progress(doing, fraction())
    finally:
        child.kill()
        child.wait()
        _tools.discard(child)
    if child.returncode:
        raise Problem(f"{doing} failed: {last_words(log).rstrip('.')}. The log is {log}")


@atexit.register
def _end_tools() -> None:
    for child in _tools:
        child.kill()
