"""Packs the Blender extension into dist/. Needs only the standard library."""

import tomllib
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def build(folder: Path = ROOT / "dist") -> Path:
    source = ROOT / "blender_addon"
    manifest = tomllib.loads((source / "blender_manifest.toml").read_text("utf-8"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{manifest['id']}-{manifest['version']}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for file in (source / "blender_manifest.toml", source / "LICENSE", *sorted(source.rglob("*.py"))):
            archive.write(file, file.relative_to(source))
    return path


if __name__ == "__main__":
    print(build())
