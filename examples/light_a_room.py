"""Builds the add-on, installs its zip, and uses it on a furnished room and on a blockout.

    python run.py demo "a living room at sunset"
    blender --background --python examples/light_a_room.py -- "a living room at sunset"

For each it leaves a .blend, a Cycles picture and the HDRI in out/. Your own Blender settings are
not touched.
"""

import argparse
import runpy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import bpy

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))  # Blender does not look beside a script for what it imports

from examples.interior import living_room  # noqa: E402

MODULE = "bl_ext.demo.panfusion"


def install_addon(folder: Path) -> None:
    """Install the zip as a user would, but into a repository that lasts for this run only."""
    package = runpy.run_path(str(ROOT / "build_addon.py"))["build"](folder / "dist")
    (folder / "repo").mkdir()
    bpy.context.preferences.use_preferences_save = False
    bpy.context.preferences.extensions.repos.new(
        name="demo", module="demo", custom_directory=str(folder / "repo")
    )
    bpy.ops.extensions.package_install_files(
        filepath=str(package), repo="demo", enable_on_install=True
    )


def new_scene(build: Callable[[], None], width: int, samples: int) -> None:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    build()
    scene = bpy.context.scene
    scene.render.engine = "CYCLES"
    scene.view_settings.look = "AgX - Medium High Contrast"
    scene.cycles.samples = samples
    # Debian's Blender has no denoiser.
    scene.cycles.use_denoising = sys.modules["_cycles"].with_openimagedenoise
    scene.render.resolution_x = width
    scene.render.resolution_y = width * 9 // 16


def light_and_render(prompt: str, seed: int, stem: Path) -> None:
    bpy.ops.panfusion.generate(prompt=prompt, seed=seed)
    bpy.ops.panfusion.save_exr(filepath=f"{stem}.exr")
    bpy.context.scene.render.filepath = f"//{stem.name}.png"
    bpy.ops.wm.save_as_mainfile(filepath=f"{stem}.blend", relative_remap=False)
    bpy.ops.render.render(write_still=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompt", nargs="?", help="for both scenes; by default each has its own")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=ROOT / "out")
    parser.add_argument("--width", type=int, default=1280, help="of the pictures")
    parser.add_argument("--samples", type=int, default=48)
    own = [] if bpy.app.binary_path else sys.argv[1:]  # in Blender itself, they are Blender's
    if "--" in sys.argv:
        own = sys.argv[sys.argv.index("--") + 1 :]
    args = parser.parse_args(own)
    out = args.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    bpy.ops.wm.read_factory_settings(use_empty=True)
    with tempfile.TemporaryDirectory() as folder:
        install_addon(Path(folder))
        new_scene(living_room.furnished, args.width, args.samples)
        light_and_render(args.prompt or "a sunlit living room", args.seed, out / "room")
        new_scene(living_room.blockout, args.width, args.samples // 2)
        light_and_render(args.prompt or "a sunny hall with teal walls", args.seed, out / "blockout")
        bpy.ops.preferences.addon_disable(module=MODULE)
    print(f"Left room.png and blockout.png in {out}, each with its .blend and .exr")


if __name__ == "__main__":
    main()
