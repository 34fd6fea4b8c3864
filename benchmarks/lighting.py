"""The lighting error of HDR recovery, on real HDRIs.

    python -m benchmarks.lighting                    the eight HDRIs inside bpy
    python -m benchmarks.lighting FOLDER             a folder of others
    python -m benchmarks.lighting FOLDER --trained   the training folder: each HDRI by the one
                                                     network that never saw its place

Each HDRI is exposed to a geometric mean of 0.18, made into an 8-bit picture in several ways, and
recovered. The errors are those of `panfusion.hdr.measure`.
"""

import argparse
import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
from PIL import Image

from panfusion.formats.pictures import decode_picture
from panfusion.hdr.hints import NO_HINTS
from panfusion.hdr.measure import WAYS, Way, errors, exposed
from panfusion.hdr.reading import networks
from panfusion.hdr.recovery import recover
from panfusion.imaging.color import from_srgb8, to_srgb8
from panfusion.training.hdr.photographs import descriptions
from panfusion.training.hdr.train import groups

Camera = Callable[[np.ndarray], np.ndarray]  # from radiance to 8-bit sRGB


def load(path: Path) -> np.ndarray:
    return exposed(decode_picture(path.read_bytes(), str(path), panorama=True).linear)


def _blender_data(path: str) -> Path:
    import bpy

    return Path(bpy.utils.system_resource("DATAFILES", path=path))


def blender_hdris() -> list[Path]:
    return sorted(_blender_data("studiolights/world").glob("*.exr"))


def _saved(way: Way, radiance: np.ndarray) -> np.ndarray:
    return to_srgb8(way(radiance))


def agx_jpeg(radiance: np.ndarray) -> np.ndarray:
    """Blender's default view, saved as a JPEG. Nothing was trained on this curve."""
    shown = oiio.ImageBufAlgo.ociodisplay(
        oiio.ImageBuf(radiance),
        "sRGB",
        "AgX",
        fromspace="Linear Rec.709",
        colorconfig=str(_blender_data("colormanagement") / "config.ocio"),
    )
    file = io.BytesIO()
    Image.fromarray(np.asarray(shown.get_pixels("uint8"))).save(file, "JPEG", quality=90)
    return np.asarray(Image.open(file))


CAMERAS: dict[str, Camera] = {name: partial(_saved, way) for name, way in WAYS.items()}
CAMERAS["AgX JPEG"] = agx_jpeg


def _row(label: str, values: np.ndarray) -> str:
    """The mean is that of the four ways."""
    *four, other = values
    return f"{label:28}" + "".join(f"{value:9.2f}" for value in (*four, np.mean(four), other))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--trained", action="store_true")
    parser.add_argument("--hints", action="store_true", help="tell it the place, hour and weather")
    parser.add_argument("--stops", type=float, default=0, help="expose this much brighter")
    args = parser.parse_args()
    paths = sorted(args.folder.glob("*.exr")) if args.folder else blender_hdris()
    names = [path.stem for path in paths]
    judges = [networks()] * len(paths)
    if args.trained:
        judges = [networks()[group : group + 1] for group in groups(names)]

    print(" " * 28 + "".join(f"{name:>9}" for name in (*WAYS, "mean", "AgX JPEG")))
    untouched = []
    recovered = []
    for path, members in zip(paths, judges, strict=True):
        truth = load(path) * np.float32(2**args.stops)
        described = descriptions().get(path.stem)
        hints = described.hints if args.hints and described else NO_HINTS
        pictures = [from_srgb8(camera(truth)) for camera in CAMERAS.values()]
        untouched.append([errors(picture, truth) for picture in pictures])
        recovered.append([errors(recover(picture, hints, members), truth) for picture in pictures])
        print(_row(path.stem, np.array(recovered[-1])[:, 0]))

    print(f"\n{len(paths)} HDRIs")
    for label, found in (("as it is", untouched), ("recovered", recovered)):
        stops, degrees = np.moveaxis(np.array(found), -1, 0)
        print(_row(f"stops, {label}", stops.mean(0)))
        print(_row(f"median stops, {label}", np.median(stops, 0)))
        print(_row(f"colour degrees, {label}", degrees.mean(0)))


if __name__ == "__main__":
    main()
