"""Sets up .venv with everything that is needed, then runs the demo or the tests.

python run.py demo [PROMPT]     light the example room, and leave out/room.blend and out/room.png
python run.py test [ARGUMENTS]  run pytest
python run.py quick             run the tests that are not marked slow, in under a minute
python run.py lint              run ruff and mypy
python run.py wheel             install the wheel with the newest dependencies, as a user would, and test that
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTEST = ["-m", "pytest", "--numprocesses=2", "--dist=loadfile"]
TASKS = {
    "demo": [["examples/light_a_room.py"]],
    "test": [PYTEST],
    "quick": [[*PYTEST, "-m", "not slow"]],
    "lint": [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]],
}
# They need no bpy, which would hold NumPy and OpenImageIO back.
WHEEL_TESTS = [
    "tests/test_layouts.py",
    "tests/finish",
    "tests/tasks/test_painter.py",
    "tests/service/test_command.py",
    "tests/service/test_batch.py",
    "tests/service/test_service.py::test_a_failed_job_gives_its_reason_and_the_next_one_runs",
    "tests/service/test_service.py::test_a_stalled_request_is_dropped_and_a_slow_answer_is_not",
    "tests/explore/test_explore.py::test_the_command_writes_steps_and_gaussians_that_show_the_room",
    "--ignore=tests/finish/test_range.py",
    "--deselect=tests/service/test_batch.py::test_on_a_ray",
]
# bpy links against these even with no window, and a headless Debian or Ubuntu lacks them.
LIBRARIES = "libgl1 libsm6 libx11-6 libxfixes3 libxi6 libxkbcommon0 libxrender1 libxxf86vm1".split()


def call(*command: object, folder: Path = ROOT) -> None:
    if status := subprocess.call([str(word) for word in command], cwd=folder):
        sys.exit(status)


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def create_environment() -> None:
    if sys.version_info[:2] == (3, 11):
        call(sys.executable, "-m", "venv", VENV)
    else:  # bpy 4.5 exists for Python 3.11 alone, which uv finds or downloads
        call(sys.executable, "-m", "venv", ROOT / ".uv")
        call(python_in(ROOT / ".uv"), "-m", "pip", "install", "--quiet", "uv")
        call(
            python_in(ROOT / ".uv"),
            "-m",
            "uv",
            "venv",
            "--seed",
            "--allow-existing",
            "--python",
            "3.11",
            VENV,
        )


def set_up() -> Path:
    python = python_in(VENV)
    stamp = VENV / "installed.toml"
    wanted = (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return python
    print("Setting up .venv. This takes a few minutes, once.", flush=True)
    if not stamp.exists():
        create_environment()
    call(python, "-m", "pip", "install", "--quiet", "--editable", ".[dev]")
    if shutil.which("apt-get") and subprocess.call(
        [str(python), "-c", "import bpy"], stderr=subprocess.DEVNULL
    ):
        print("Blender needs these system libraries:", *LIBRARIES, flush=True)
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        call(*sudo, "apt-get", "update")
        call(*sudo, "apt-get", "install", "--yes", *LIBRARIES)
    stamp.write_bytes(wanted)
    return python


def test_wheel() -> None:
    """The tests are copied away from the sources, so that they can find only what the wheel holds."""
    from build_addon import build_wheel  # it needs Python 3.11, which the other tasks do not

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        call(sys.executable, "-m", "venv", folder / "venv")
        python = python_in(folder / "venv")
        call(
            python,
            "-m",
            "pip",
            "install",
            "--quiet",
            f"{build_wheel(folder)}[upscale]",
            "httpx",
            "plyfile",
            "pytest",
        )
        for part in ("tests", "benchmarks"):
            shutil.copytree(ROOT / part, folder / part)
        shutil.copy(ROOT / "pyproject.toml", folder)
        call(python, "-m", "pytest", *WHEEL_TESTS, folder=folder)


if __name__ == "__main__":
    if sys.argv[1:] == ["wheel"]:
        test_wheel()
        sys.exit()
    if sys.argv[1:2] not in ([task] for task in TASKS):
        sys.exit(__doc__)
    interpreter = set_up()
    for arguments in TASKS[sys.argv[1]]:
        call(interpreter, *arguments, *sys.argv[2:])
    if sys.argv[1] == "demo":
        call(interpreter, "build_addon.py")
