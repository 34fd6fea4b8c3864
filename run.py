"""Sets up .venv with everything that is needed, then runs the demo or the tests.

python run.py demo [PROMPT]     light the example room, and leave out/room.blend and out/room.png
python run.py test [ARGUMENTS]  run pytest
python run.py lint              run ruff and mypy
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
TASKS = {
    "demo": [["examples/light_a_room.py"]],
    "test": [["-m", "pytest"]],
    "lint": [["-m", "ruff", "check"], ["-m", "ruff", "format", "--check"], ["-m", "mypy"]],
}
# bpy links against these even with no window, and a headless Debian or Ubuntu lacks them.
LIBRARIES = "libgl1 libsm6 libx11-6 libxfixes3 libxi6 libxkbcommon0 libxrender1 libxxf86vm1".split()


def call(*command: object) -> None:
    if status := subprocess.call([str(word) for word in command], cwd=ROOT):
        sys.exit(status)


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def create_environment() -> None:
    if sys.version_info[:2] == (3, 11):
        call(sys.executable, "-m", "venv", VENV)
    else:  # bpy 4.5 exists for Python 3.11 alone, which uv finds or downloads
        call(sys.executable, "-m", "venv", ROOT / ".uv")
        call(python_in(ROOT / ".uv"), "-m", "pip", "install", "--quiet", "uv")
        call(python_in(ROOT / ".uv"), "-m", "uv", "venv", "--seed", "--allow-existing", "--python", "3.11", VENV)


def set_up() -> Path:
    python, stamp, wanted = python_in(VENV), VENV / "installed.toml", (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return python
    print("Setting up .venv. This takes a few minutes, once.", flush=True)
    if not stamp.exists():
        create_environment()
    call(python, "-m", "pip", "install", "--quiet", "--editable", ".[dev]")
    if shutil.which("apt-get") and subprocess.call([str(python), "-c", "import bpy"], stderr=subprocess.DEVNULL):
        print("Blender needs these system libraries:", *LIBRARIES, flush=True)
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        call(*sudo, "apt-get", "update")
        call(*sudo, "apt-get", "install", "--yes", *LIBRARIES)
    stamp.write_bytes(wanted)
    return python


if __name__ == "__main__":
    if sys.argv[1:2] not in ([task] for task in TASKS):
        sys.exit(__doc__)
    interpreter = set_up()
    for arguments in TASKS[sys.argv[1]]:
        call(interpreter, *arguments, *sys.argv[2:])
    if sys.argv[1] == "demo":
        call(interpreter, "build_addon.py")
