"""Builds the add-on, installs its zip, and lights an L-shaped room from a prompt.

    python run.py demo "a bedroom with blue walls at night"
    blender --background --python examples/light_a_room.py -- "a bedroom with blue walls at night"

It leaves room.blend, a Cycles picture and the HDRI in out/. Your own Blender settings are not touched.
"""

import argparse
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import bpy

ROOT = Path(__file__).resolve().parent.parent
OUTLINE: list[tuple[float, float]] = [(-2.5, -2), (4, -2), (4, 1), (1, 1), (1, 4), (-2.5, 4)]
WINDOWED = (0, 1, 4)  # walls, counted along the outline
HEIGHT = 2.8


def install_addon(folder: Path) -> None:
    """Install the zip as a user would, but into a repository that lasts for this run only."""
    package = runpy.run_path(str(ROOT / "build_addon.py"))["build"](folder / "dist")
    (folder / "repo").mkdir()
    bpy.context.preferences.use_preferences_save = False
    bpy.context.preferences.extensions.repos.new(name="demo", module="demo", custom_directory=str(folder / "repo"))
    bpy.ops.extensions.package_install_files(filepath=str(package), repo="demo", enable_on_install=True)


def paint(thing: Any, grey: float, metallic: float = 0, roughness: float = 0.5) -> None:
    material = bpy.data.materials.new(thing.name)
    material.use_nodes = True
    inputs = next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED").inputs
    for socket in inputs:
        values = {"Base Color": (grey, grey, grey, 1), "Metallic": metallic, "Roughness": roughness}
        if socket.identifier in values:
            socket.default_value = values[socket.identifier]
    thing.data.materials.append(material)


def build_room() -> None:
    faces = [[(x, y, z) for x, y in OUTLINE] for z in (0.0, HEIGHT)]
    for index, ((x0, y0), (x1, y1)) in enumerate(zip(OUTLINE, OUTLINE[1:] + OUTLINE[:1], strict=True)):
        panes = [(0.0, 1.0, 0.0, HEIGHT)]
        if index in WINDOWED:
            panes = [(0, 0.25, 0, HEIGHT), (0.75, 1, 0, HEIGHT), (0.25, 0.75, 0, 0.9), (0.25, 0.75, 2.4, HEIGHT)]
        for left, right, low, high in panes:
            corners = ((left, low), (right, low), (right, high), (left, high))
            faces.append([(x0 + (x1 - x0) * along, y0 + (y1 - y0) * along, z) for along, z in corners])
    points = [point for face in faces for point in face]
    mesh = bpy.data.meshes.new("Room")
    mesh.from_pydata(points, [], [[points.index(point) for point in face] for face in faces])
    room = bpy.data.objects.new("Room", mesh)
    bpy.context.scene.collection.objects.link(room)
    paint(room, 0.6)


def build_props() -> None:
    bpy.ops.mesh.primitive_cube_add(size=1, location=(0.9, -0.3, 0.35), scale=(0.7, 1.9, 0.7))
    paint(bpy.context.object, 0.35)
    for y, surface in ((0.3, (0.18, 0, 0.6)), (-0.9, (0.95, 1, 0.02))):  # a grey ball and a chrome one
        bpy.ops.mesh.primitive_uv_sphere_add(segments=64, ring_count=32, radius=0.27, location=(0.9, y, 0.97))
        bpy.ops.object.shade_smooth()
        paint(bpy.context.object, *surface)
    bpy.ops.mesh.primitive_monkey_add(size=0.48, location=(0.9, -0.3, 0.935), rotation=(0, 0, -1.4))
    bpy.ops.object.shade_smooth()
    bpy.context.object.modifiers.new("Smooth", "SUBSURF")
    paint(bpy.context.object, 0.8)
    bpy.ops.object.camera_add(location=(-1.7, -0.7, 1.35), rotation=(1.45, 0, -1.42))
    bpy.context.scene.camera = bpy.context.object
    bpy.context.object.data.lens = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="a living room at sunset")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, default=ROOT / "out")
    own = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else [] if bpy.app.binary_path else sys.argv[1:]
    args = parser.parse_args(own)
    out = args.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    bpy.ops.wm.read_factory_settings(use_empty=True)
    build_room()
    build_props()
    scene = bpy.context.scene
    scene.render.engine, scene.cycles.samples = "CYCLES", 24
    scene.cycles.use_denoising = sys.modules["_cycles"].with_openimagedenoise  # Debian's Blender has no denoiser
    scene.render.resolution_x, scene.render.resolution_y = 800, 450
    scene.render.filepath = "//room.png"

    with tempfile.TemporaryDirectory() as folder:
        install_addon(Path(folder))
        bpy.ops.panfusion.generate(prompt=args.prompt, seed=args.seed)
        bpy.ops.wm.save_as_mainfile(filepath=str(out / "room.blend"), relative_remap=False)
        bpy.ops.preferences.addon_disable(module="bl_ext.demo.panfusion")
    hdri = next(node.image for node in scene.world.node_tree.nodes if node.type == "TEX_ENVIRONMENT")
    (out / "room.exr").write_bytes(hdri.packed_file.data)
    bpy.ops.render.render(write_still=True)
    print(f"Left room.blend, room.png and room.exr in {out}")


if __name__ == "__main__":
    main()
