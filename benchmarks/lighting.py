"""The lighting error of HDR recovery, in stops, on a folder of real HDRIs.

    python benchmarks/lighting.py [FOLDER]     the default is the eight HDRIs inside bpy

Each HDRI is exposed to a geometric mean of 0.18, clipped to 8-bit sRGB and recovered. The error is the mean of
|log2(recovered / true)| over the irradiance on surfaces that face 200 evenly spread directions.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import OpenEXR

from panfusion import sphere
from panfusion.color import LUMA, to_linear, to_srgb8
from panfusion.hdr import expand


def exposed(path: Path) -> np.ndarray:
    pixels = next(iter(OpenEXR.File(str(path)).channels().values())).pixels[..., :3].astype(np.float32).clip(0)
    logs = np.log(np.maximum(pixels @ LUMA, 1e-6))
    return pixels * np.float32(0.18 / np.exp((logs * sphere.solid_angles(len(pixels))).sum() / (4 * np.pi)))


def irradiance(radiance: np.ndarray) -> np.ndarray:
    z, turn = np.linspace(-0.995, 0.995, 200), np.arange(200) * np.pi * (3 - 5**0.5)
    normals = np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])
    step = len(radiance) // 64
    flux = (radiance @ LUMA * sphere.solid_angles(len(radiance))).reshape(64, step, 128, step).sum((1, 3))
    return flux.ravel() @ (sphere.directions(64).reshape(-1, 3) @ normals).clip(0)


def lighting_error(truth: np.ndarray, recover: Callable[[np.ndarray], np.ndarray]) -> float:
    return float(np.abs(np.log2(irradiance(recover(to_srgb8(truth))) / irradiance(truth))).mean())


def blender_hdris() -> list[Path]:
    import bpy

    return sorted(Path(bpy.utils.system_resource("DATAFILES", path="studiolights/world")).glob("*.exr"))


if __name__ == "__main__":
    truths = [exposed(path) for path in (Path(sys.argv[1]).glob("*.exr") if sys.argv[1:] else blender_hdris())]
    for name, method in (("clipped", lambda image: to_linear(image / 255)), ("expand", expand)):
        print(
            f"{name}: {np.mean([lighting_error(truth, method) for truth in truths]):.2f} stops on {len(truths)} HDRIs"
        )
