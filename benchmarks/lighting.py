"""The lighting error of HDR recovery, in stops, on real HDRIs.

    python -m benchmarks.lighting                    the eight HDRIs inside bpy
    python -m benchmarks.lighting FOLDER             a folder of others
    python -m benchmarks.lighting FOLDER --trained   the training folder: each HDRI by the one network that never saw it

Each HDRI is exposed to a geometric mean of 0.18, clipped to 8-bit sRGB and recovered. The error is
the mean of |log2(recovered / true)| over the irradiance on surfaces that face 200 evenly spread
directions.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from torch import nn

from panfusion.formats.pictures import decode_picture
from panfusion.hdr.measure import exposed, lighting_error
from panfusion.hdr.recovery import networks, recover
from panfusion.imaging.color import from_srgb8
from panfusion.training.hdr import groups


def load(path: Path) -> np.ndarray:
    return exposed(decode_picture(path.read_bytes(), str(path), panorama=True).linear)


def blender_hdris() -> list[Path]:
    import bpy

    return sorted(
        Path(bpy.utils.system_resource("DATAFILES", path="studiolights/world")).glob("*.exr")
    )


def by(members: nn.ModuleList | None) -> Callable[[np.ndarray], np.ndarray]:
    return lambda image: recover(from_srgb8(image), members)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--trained", action="store_true")
    parser.add_argument("--stops", type=float, default=0, help="expose this much brighter")
    args = parser.parse_args()
    paths = sorted(args.folder.glob("*.exr")) if args.folder else blender_hdris()
    judges = (
        [networks()[k : k + 1] for k in groups([path.stem for path in paths])]
        if args.trained
        else None
    )
    errors = []
    for index, path in enumerate(paths):
        truth = load(path) * np.float32(2**args.stops)
        errors.append(
            [
                lighting_error(truth, method)
                for method in (from_srgb8, by(judges[index] if judges else None))
            ]
        )
        print(f"{path.stem:28} {errors[-1][0]:.2f} {errors[-1][1]:.2f}")
    (clipped, recovered) = np.mean(errors, 0)
    median = np.median(errors, 0)[1]
    print(
        f"{len(paths)} HDRIs: clipped {clipped:.2f}, recovered {recovered:.2f} (median "
        f"{median:.2f})"
    )


if __name__ == "__main__":
    main()
