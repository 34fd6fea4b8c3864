"""Finds the captioned panoramas of a folder, however it is laid out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import PanFusionError
from ..formats.table import records
from ..formats.text import read_lines

PICTURES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".exr", ".hdr")
LAYOUTS = (".layout.exr", ".layout.png", ".layout.npy")
_CAPTIONS = ("text", "caption", "prompt")
_LAYOUTS = ("layout_file_name", "conditioning_image")


@dataclass(frozen=True)
class Example:
    picture: Path
    captions: tuple[str, ...]
    layout: Path | None = None


Found = Example | str  # or what is wrong


def _tidy(lines: Iterable[object]) -> tuple[str, ...]:
    return tuple(filter(None, (" ".join(str(line).split()) for line in lines)))


def captioned(
    picture: Path, captions: Path, layout: Path | None, encoding: str | None = None
) -> Found:
    """Each line of the text file is a caption."""
    try:
        lines = _tidy(read_lines(captions, encoding))
    except PanFusionError as error:
        return f"{picture} has no caption: {error}"
    return (
        Example(picture, lines, layout)
        if lines
        else f"{picture} has no caption: {captions.name} is empty"
    )


def _listed(metadata: Path, encoding: str | None) -> Iterator[Found]:
    def beside(name: object) -> Path:
        return metadata.parent / str(name).strip().replace("\\", "/")

    for line, row in records(metadata, "file_name", encoding=encoding):
        if isinstance(row, str) or not row.get("file_name"):
            yield (
                f"{metadata}, line {line}: {row if isinstance(row, str) else 'it has no file_name'}"
            )
            continue
        text, layout = (
            next(filter(None, map(row.get, names)), "") for names in (_CAPTIONS, _LAYOUTS)
        )
        if captions := _tidy(text if isinstance(text, list) else [text]):
            yield Example(
                beside(row["file_name"]), captions, beside(layout) if str(layout).strip() else None
            )
        else:
            yield f"{metadata}, line {line}: {row['file_name']} has no text"


def _matterport(folder: Path, split: str, encoding: str | None) -> Iterator[Found]:
    """As the authors prepare it.

    A layout lies on the aligned picture, and a split lists each view's sky box faces.
    """
    listed = None
    if (folder / f"{split}.npy").exists():
        faces = (str(row[0]).split("/") for row in np.load(folder / f"{split}.npy"))
        listed = {(scene, face.partition("_")[0]) for scene, _, face in faces}
    for caption in sorted(folder.glob("*/blip3_stitched/*.txt")):
        scene = caption.parent.parent
        view = caption.stem
        aligned = scene / f"matterport_aligned_images/{view}.png"
        layout = scene / f"layout/{view}/layout_distance_map.png"
        if listed is None or (scene.name, view) in listed:
            has_layout = aligned.exists() and layout.exists()
            picture = aligned if has_layout else scene / f"matterport_stitched_images/{view}.png"
            yield captioned(picture, caption, layout if has_layout else None, encoding)


def _visible(folder: Path, pattern: str) -> list[Path]:
    hidden = (".", "__MACOSX")
    paths = folder.rglob(pattern)
    return sorted(
        path
        for path in paths
        if not any(part.startswith(hidden) for part in path.relative_to(folder).parts)
    )


def blend_files(folder: Path) -> list[Path]:
    return _visible(folder, "*.blend")


def _beside(folder: Path, encoding: str | None) -> Iterator[Found]:
    textures = {blend.parent / "textures" for blend in blend_files(folder)}
    for path in _visible(folder, "*.*"):
        if (
            path.suffix.lower() in PICTURES
            and not path.name.lower().endswith(LAYOUTS)
            and path.parent not in textures
        ):
            layout = next(filter(Path.exists, map(path.with_suffix, LAYOUTS)), None)
            yield captioned(path, path.with_suffix(".txt"), layout, encoding)


def find_examples(folder: Path, split: str = "train", encoding: str | None = None) -> list[Found]:
    """By `metadata.jsonl` or `.csv` files, the authors' Matterport3D layout, or text files beside
    the pictures.
    """
    if not folder.is_dir():
        raise PanFusionError(f"there is no folder {folder}")
    if next(folder.glob("*/blip3_stitched"), None):
        return list(_matterport(folder, split, encoding))
    folder = folder / split if (folder / split).is_dir() else folder
    if lists := [
        path for path in _visible(folder, "metadata.*") if path.suffix in (".jsonl", ".csv")
    ]:
        return [found for path in lists for found in _listed(path, encoding)]
    return list(_beside(folder, encoding))
