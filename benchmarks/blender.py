"""What the benchmarks that render share."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import bpy
import numpy as np

from examples.light_a_room import MODULE, install_addon
from panfusion.runtime.files import muted


def render_linear(width: int, height: int, samples: int, *, denoise: bool = False) -> np.ndarray:
    """Cycles' picture as (height, width, 3) linear light, top row first."""
    scene = bpy.context.scene
    scene.render.engine = "CYCLES"
    scene.render.use_persistent_data = True
    scene.render.resolution_x = width
    scene.render.resolution_y = height
    scene.render.resolution_percentage = 100
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.cycles.samples = samples
    scene.cycles.use_adaptive_sampling = False
    scene.cycles.use_denoising = denoise
    with tempfile.TemporaryDirectory() as folder, muted(1):
        scene.render.filepath = str(Path(folder, "render.exr"))
        bpy.ops.render.render(write_still=True)
        image = bpy.data.images.load(scene.render.filepath)
        pixels = np.array(image.pixels[:], np.float32).reshape(height, width, 4)[::-1, :, :3].copy()
        bpy.data.images.remove(image)
    return pixels


def run_with_addon(main: Callable[[], None]) -> None:
    """With a backend of its own. It does not return."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PANFUSION_HOME"] = scratch
        install_addon(Path(scratch))
        main()
        bpy.ops.preferences.addon_disable(module=MODULE)
    sys.stdout.flush()
    os._exit(0)  # the bpy module would hang at exit
