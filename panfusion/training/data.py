"""Captioned panoramas at one size, mapped from files so that any number fits."""

import hashlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from ..errors import PanFusionError
from ..formats.layouts import decode_layout
from ..formats.pictures import decode_picture
from ..hdr.measure import key
from ..imaging.color import to_srgb8
from ..imaging.resize import resize
from ..runtime.files import atomic, read
from .examples import Example, Found, blend_files, find_examples

# An HDRI's exposure is arbitrary, so it is brought within these: from a night to a bright day.
KEYS = (0.03, 0.3)


class BadDataError(PanFusionError):
    def __init__(self, faults: list[str]) -> None:
        super().__init__(
            faults[0]
            if len(faults) == 1
            else f"{len(faults)} faults in the data: {'; '.join(faults)}"
        )


def cached(
    path: Path, shape: tuple[int, ...], dtype: type, fill: Callable[[np.ndarray], None]
) -> np.ndarray:
    """An array on disk, which `fill` writes the first time."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as partial:
            array = np.lib.format.open_memmap(partial, "w+", dtype, shape)
            fill(array)
            del array
    return np.load(path, mmap_mode="r")


def _picture(path: Path, height: int) -> np.ndarray:
    picture = decode_picture(read(path), str(path), panorama=True)
    if picture.is_hdr:
        level = key(resize(picture.linear, 128))
        picture.linear[:] = (picture.linear * np.float32(np.clip(level, *KEYS) / level)).clip(0, 1)
    return to_srgb8(resize(picture.linear, 2 * height))


def _layout(path: Path, height: int) -> np.ndarray:
    distances = decode_layout(read(path), str(path))
    rows, columns = (
        ((np.arange(size) + 0.5) * len(distances) / height).astype(int)
        for size in (height, 2 * height)
    )
    return distances[rows][:, columns]


def gather(
    folder: Path, height: int, work: Path, split: str = "train", encoding: str | None = None
) -> list[Found]:
    """A folder's examples, with those rendered from its .blend files."""
    found = find_examples(folder, split, encoding)
    if blends := blend_files(folder):
        if importlib.util.find_spec("bpy") is None:
            raise PanFusionError(
                "rendering .blend files needs bpy: install the 'train' extra, on Python 3.11"
            )
        from .blends import render_blends

        found += render_blends(blends, work, height, encoding)
    if not found:
        raise PanFusionError(f"{folder} holds no panorama and no .blend file")
    return found


@dataclass(frozen=True)
class Panoramas:
    pixels: np.ndarray  # (count, H, 2H, 3) uint8
    captions: list[tuple[str, ...]]
    layouts: dict[int, np.ndarray]  # (H, 2H) metres
    digest: str  # changes with any file or caption

    @classmethod
    def load(cls, found: list[Found], height: int, work: Path) -> "Panoramas":
        """Reads every file once, and names all the bad ones together."""
        examples = [one for one in found if isinstance(one, Example)]
        faults = [one for one in found if isinstance(one, str)]
        paths = [
            path for one in examples for path in (one.picture, one.layout) if path and path.exists()
        ]
        stamps = [
            (str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths
        ]
        digest = hashlib.sha256(
            repr((height, stamps, [one.captions for one in examples])).encode()
        ).hexdigest()[:12]
        guided = [index for index, one in enumerate(examples) if one.layout]

        def prepared(
            name: str, files: list[Path], reader: Callable[..., np.ndarray], dtype: type, *more: int
        ) -> np.ndarray:
            def fill(array: np.ndarray) -> None:
                for index, file in enumerate(tqdm(files, name, mininterval=2)):
                    try:
                        array[index] = reader(file, height)
                    except PanFusionError as error:
                        faults.append(str(error))
                if faults:
                    raise BadDataError(faults)

            shape = (len(files), height, 2 * height, *more)
            return (
                cached(work / f"{name}-{digest}.npy", shape, dtype, fill)
                if files
                else np.empty(shape, dtype)
            )

        arrays = []
        pictures = [one.picture for one in examples]
        layouts = [one.layout for one in examples if one.layout]
        for arguments in (
            ("pictures", pictures, _picture, np.uint8, 3),
            ("layouts", layouts, _layout, np.float32),
        ):
            try:
                arrays.append(prepared(*arguments))
            except BadDataError:
                continue
        if faults:
            raise BadDataError(faults)
        return cls(
            arrays[0],
            [one.captions for one in examples],
            dict(zip(guided, arrays[1], strict=True)),
            digest,
        )

    def __len__(self) -> int:
        return len(self.pixels)

    def images(self, indices: np.ndarray) -> Tensor:
        """(n, 3, H, 2H) pictures in [-1, 1]."""
        return as_images(self.pixels[indices])


def as_images(pixels: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(pixels)).permute(0, 3, 1, 2) / 127.5 - 1
