"""Renders a panorama and an exact distance map from every camera of the user's own .blend files."""

import hashlib
import multiprocessing
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from types import ModuleType

import numpy as np
from tqdm.auto import tqdm

from ..runtime.files import muted
from .examples import Example, Found, captioned

ROOM = "Room"  # the collection that holds the walls, floor and ceiling alone


def _show_only_distances(bpy: ModuleType) -> None:
    scene = bpy.context.scene
    material = bpy.data.materials.new("Distance")
    material.use_nodes = True
    tree = material.node_tree
    glow = tree.nodes.new("ShaderNodeEmission")
    ray = tree.nodes.new("ShaderNodeLightPath")
    tree.links.new(
        next(one for one in ray.outputs if one.identifier == "Ray Length"), glow.inputs[1]
    )
    tree.links.new(glow.outputs[0], tree.get_output_node("ALL").inputs[0])
    glow.inputs[0].default_value = (scene.unit_settings.scale_length,) * 3 + (1,)
    bpy.context.view_layer.material_override = material
    scene.world = None
    scene.cycles.samples = 1
    scene.cycles.filter_width = 0.01
    scene.cycles.use_denoising = False
    scene.cycles.film_exposure = 1
    room = bpy.data.collections.get(ROOM)
    for thing in scene.objects:
        if thing.type == "LIGHT" or (
            room is not None and thing.type != "CAMERA" and thing.name not in room.all_objects
        ):
            thing.hide_render = True


def _render(blend: Path, folder: Path, height: int, encoding: str | None) -> list[Found]:
    import bpy

    try:
        bpy.ops.wm.open_mainfile(filepath=str(blend), use_scripts=False)
    except RuntimeError as error:
        return [f"cannot open {blend}: {str(error).strip()}"]
    scene = bpy.context.scene
    found = list[Found]()
    places = {}
    captions = blend.with_suffix(".txt")
    for number, camera in enumerate(thing for thing in scene.objects if thing.type == "CAMERA"):
        picture = folder / f"{number}.exr"
        layout = folder / f"{number}.layout.exr"
        prompt = str(camera.get("prompt") or scene.get("prompt") or "").strip()
        one = (
            Example(picture, (prompt,), layout)
            if prompt
            else captioned(picture, captions, layout, encoding)
        )
        if isinstance(one, Example) or captions.exists():
            found.append(one)
        else:
            found.append(f"{blend}, camera {camera.name}: it has no 'prompt' property")
        if isinstance(one, Example) and not (folder / "done").exists():
            places[one] = camera.matrix_world.translation.copy()

    scene.timeline_markers.clear()
    eye = bpy.data.objects.new("Eye", bpy.data.cameras.new("Eye"))
    scene.collection.objects.link(eye)
    scene.camera = eye
    eye.rotation_euler = (np.pi / 2, 0, -np.pi / 2)
    eye.data.type = "PANO"
    eye.data.panorama_type = "EQUIRECTANGULAR"
    eye.data.clip_start = 1e-5
    eye.data.clip_end = 1e6
    settings = {
        "engine": "CYCLES",
        "resolution_x": 2 * height,
        "resolution_y": height,
        "resolution_percentage": 100,
    }
    off = (
        "film_transparent",
        "use_border",
        "use_compositing",
        "use_sequencer",
        "use_motion_blur",
        "use_stamp",
    )
    for name, value in (
        settings | dict.fromkeys(off, False) | {"pixel_aspect_x": 1, "pixel_aspect_y": 1}
    ).items():
        setattr(scene.render, name, value)
    image = scene.render.image_settings
    image.file_format = "OPEN_EXR"
    image.color_mode = "RGB"
    image.color_depth = "32"
    image.exr_codec = "ZIP"
    for kind in ("picture", "layout"):
        for example, eye.location in places.items():
            scene.render.filepath = str(getattr(example, kind))
            with muted(1):  # Cycles reports every sample
                bpy.ops.render.render(write_still=True, layer=bpy.context.view_layer.name)
        if kind == "picture":
            _show_only_distances(bpy)
    if all(isinstance(one, Example) for one in found):
        (folder / "done").touch()
    return found or [f"{blend} has no camera"]


def render_blends(blends: list[Path], work: Path, height: int, encoding: str | None) -> list[Found]:
    """Each in a process of its own. What was rendered from an unchanged file is kept."""
    found = []
    for blend in tqdm(blends, ".blend files"):
        version = f"{blend.resolve()} {blend.stat().st_mtime_ns} {height}".encode()
        folder = work.resolve() / "renders" / hashlib.sha256(version).hexdigest()[:12]
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                found += pool.submit(_render, blend.resolve(), folder, height, encoding).result()
        except BrokenExecutor:
            found.append(f"Blender crashed on {blend}")
    return found
