"""Packs the Blender extension into dist/, with the backend's wheel inside and a repository's index
beside it.
"""

import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SOURCE = ROOT / "blender_addon"


def build_wheel(folder: Path) -> Path:
    """From a copy of the sources, so that nothing stale gets in and nothing is left behind."""
    with tempfile.TemporaryDirectory() as copy:
        for name in ("panfusion", "backend"):
            shutil.copytree(
                ROOT / name, Path(copy, name), ignore=shutil.ignore_patterns("__pycache__")
            )
        for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
            shutil.copy(ROOT / name, copy)
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, copy],
            check=True,
        )
    return next(folder.glob("panfusion-*.whl"))


def fetch_wheel(name: str) -> Path:
    """A wheel that the manifest names. It is downloaded once."""
    path = ROOT / "build" / name
    if not path.exists():
        project, version, *_ = path.name.split("-")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            download = [
                sys.executable,
                "-m",
                "pip",
                "download",
                "--quiet",
                "--no-deps",
                "--dest",
                scratch,
            ]
            subprocess.run([*download, f"{project}=={version}"], check=True)
            Path(scratch, path.name).replace(path)
    return path


def build(folder: Path = ROOT / "dist", wheel: Path | None = None) -> Path:
    """Without the backend's `wheel`, the add-on can use a backend but not install one."""
    manifest = tomllib.loads((SOURCE / "blender_manifest.toml").read_text("utf-8"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{manifest['id']}-{manifest['version']}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in (
            SOURCE / "blender_manifest.toml",
            SOURCE / "LICENSE",
            *sorted(SOURCE.rglob("*.py")),
        ):
            archive.write(file, file.relative_to(SOURCE))
        for name in manifest["wheels"]:
            archive.write(fetch_wheel(name), name, zipfile.ZIP_STORED)
        if wheel is not None:
            archive.write(wheel, f"wheel/{wheel.name}", zipfile.ZIP_STORED)
    data = path.read_bytes()
    where = {"archive_url": f"./{path.name}", "archive_size": len(data)}
    listed = {key: value for key, value in manifest.items() if key != "wheels"}
    listed["python_versions"] = ["3"]  # what Blender makes of wheels that are pure Python
    entry = listed | where | {"archive_hash": f"sha256:{hashlib.sha256(data).hexdigest()}"}
    (folder / "index.json").write_text(
        json.dumps({"version": "v1", "blocklist": [], "data": [entry]}, indent=2)
    )
    return path


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(build(wheel=build_wheel(Path(scratch))))
