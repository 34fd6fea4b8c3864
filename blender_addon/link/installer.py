"""Sets up the backend in an environment of its own, with uv, from the wheel inside the add-on.

Each wheel gets a new environment, which counts only once it is marked ready. So an update that
fails or is cut off leaves the old one in use, and the next attempt finds what was already
downloaded in uv's cache.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from . import Problem, children
from .steps import Steps, in_thread

WHEELS = Path(__file__).parent.parent / "wheel"
PYTHON = ">=3.11,<3.14"
READY = "ready"


def root() -> Path:
    """Outside the extension's own folder, which Blender deletes at every update."""
    return children.home() / "installed"


def wheel() -> Path | None:
    return next(WHEELS.glob("*.whl"), None)


@cache
def _name_for(wheel: Path, _modified: float) -> str:
    return hashlib.sha256(wheel.read_bytes()).hexdigest()[:10]


def _wanted() -> Path | None:
    found = wheel()
    return root() / f"env-{_name_for(found, found.stat().st_mtime)}" if found else None


def _python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def _ready() -> list[Path]:
    """The newest first. One whose Python has been uninstalled is of no use."""
    marks = sorted(root().glob(f"env-*/{READY}"), key=lambda mark: -mark.stat().st_mtime)
    return [mark.parent for mark in marks if _python_in(mark.parent).exists()]


def python() -> Path | None:
    ready = _ready()
    wanted = _wanted()
    return _python_in(wanted if wanted and wanted in ready else ready[0]) if ready else None


def is_outdated() -> bool:
    ready = _ready()
    return bool(ready) and _wanted() not in (None, *ready)


def _has_gpu() -> bool:
    return bool(shutil.which("nvidia-smi") or shutil.which("rocm-smi"))


def _check_space() -> None:
    need = 12e9 if _has_gpu() else 3e9  # a GPU's PyTorch is far larger
    need = 1e9 if _ready() else need  # an update mostly links to what is there
    cached = sum(
        file.stat().st_size for file in root().glob("cache/archive-*/**/*") if file.is_file()
    )
    if (free := shutil.disk_usage(root()).free) < max(need - cached, 1e9):
        raise Problem(
            f"The backend needs {need / 1e9:.0f} GB, and the disk of {root()} has "
            f"{free / 1e9:.1f} GB free. "
            "Make room, or set PANFUSION_HOME to a folder on another disk"
        )


def _disk_growth() -> Callable[[], float]:
    """How much of the usual size has been written from now on. uv reports no progress that a
    program can read.
    """
    usual = 8e9 if _has_gpu() else 1.5e9  # bytes
    used_before = shutil.disk_usage(root()).used
    return lambda: min(max((shutil.disk_usage(root()).used - used_before) / usual, 0), 1)


def _tidy(keep: Path | None) -> None:
    for environment in root().glob("env-*"):
        if environment != keep and ((environment / READY).exists() or keep is None):
            (environment / READY).unlink(missing_ok=True)
            shutil.rmtree(environment, ignore_errors=True)


def install() -> Steps[None]:
    if (package := wheel()) is None or (target := _wanted()) is None:
        raise Problem(
            "This copy of the add-on holds no backend. Install the zip that build_addon.py makes"
        )
    if target in _ready():
        return
    children.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    root().mkdir(exist_ok=True)
    yield from in_thread(_check_space)
    uv = root() / "uv/bin" / ("uv.exe" if os.name == "nt" else "uv")
    if not (root() / "uv" / READY).exists():
        fetch = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--upgrade",
            "--target",
            root() / "uv",
            "uv>=0.9",
        ]
        yield from children.run(fetch, "Fetching uv", lambda: 0.02)
        (root() / "uv" / READY).touch()

    settings = {
        "UV_CACHE_DIR": str(root() / "cache"),
        "UV_PYTHON_INSTALL_DIR": str(root() / "python"),
    }
    settings |= {"UV_TORCH_BACKEND": "auto", "UV_NO_CONFIG": "1", "UV_COMPILE_BYTECODE": "1"}
    interpreter = _python_in(target)
    create = [uv, "venv", "--clear", "--no-project", "--python", PYTHON, target]
    add = [
        uv,
        "pip",
        "install",
        "--python",
        interpreter,
        f"panfusion[upscale] @ {package.as_uri()}",
    ]
    check = [interpreter, "-P", "-m", "panfusion_backend", "models"]
    try:
        yield from in_thread(shutil.rmtree, target, True)
        yield from children.run(create, "Setting up Python", lambda: 0.05, settings)
        written = _disk_growth()
        yield from children.run(add, "Installing PyTorch", lambda: 0.1 + 0.8 * written(), settings)
        yield from children.run(check, "Checking the backend", lambda: 0.95)
    except Problem:
        yield from in_thread(shutil.rmtree, target, True)
        raise
    (target / READY).touch()
    yield from in_thread(_tidy, target)


def _remove() -> None:
    _tidy(None)
    shutil.rmtree(root(), ignore_errors=True)
    if root().exists():
        raise Problem(f"Some of {root()} is still in use. Close other Blenders, and try again")


def remove() -> Steps[None]:
    """Models are kept."""
    yield from in_thread(_remove)
