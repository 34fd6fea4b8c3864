"""Times the starter through the library, the command, HTTP and Blender, at a usual and at a large size.

    python benchmarks/interfaces.py

Each figure is the median of three runs. The command starts cold every time; the others are warm.
"""

import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import bpy
from panfusion_backend.request import Request
from panfusion_backend.runner import Runner

PROMPT = "a quiet study with green walls in the afternoon"
SIZES = (1024, 8192)


def report(label: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    print(f"| {label} | {statistics.median(times):.2f} s |", flush=True)


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "panfusion_backend", *map(str, arguments)], capture_output=True)


def main(folder: Path) -> None:
    os.environ["PANFUSION_HOME"] = str(folder)
    runner = Runner()
    runner.run(Request(prompt=PROMPT), lambda *_: None)
    report("library, the pipeline call", partial(runner.pipeline, PROMPT))
    report("library, the panorama branch alone", partial(runner.pipeline, PROMPT, views=False))
    report("command, --help", partial(command, "--help"))
    report("command, refusing an empty prompt", partial(command, "generate", "", "-o", folder / "out.exr"))
    for size in SIZES:
        report(f"command, {size}", partial(command, "generate", PROMPT, "--size", size, "-o", folder / "out.exr"))

    demo = runpy.run_path(str(Path(__file__).parent.parent / "examples/light_a_room.py"))
    bpy.ops.wm.read_factory_settings(use_empty=True)
    demo["build_room"]()
    demo["build_props"]()
    (folder / "repo").mkdir()
    demo["install_addon"](folder / "repo")
    bpy.ops.panfusion.generate(prompt=PROMPT)
    link, room = (sys.modules[f"bl_ext.demo.panfusion.{name}"] for name in ("link.generation", "room"))

    def over_http(size: int) -> None:
        generation = link.Generation(link.Backend(), {"prompt": PROMPT, "size": size}, None)
        while generation.tick() is None:
            time.sleep(0.05)

    for size in SIZES:
        report(f"HTTP, {size}", partial(over_http, size))
    for size in SIZES:
        report(f"Blender, room to world, {size}", partial(bpy.ops.panfusion.generate, prompt=PROMPT, size=size))
    dense = bpy.data.objects["Room"].modifiers.new("Dense", "SUBSURF")
    dense.subdivision_type = "SIMPLE"
    for levels in (0, 7):
        dense.levels = levels
        depsgraph = bpy.context.evaluated_depsgraph_get()
        count = len(bpy.data.objects["Room"].evaluated_get(depsgraph).data.loop_triangles)
        report(f"Blender, finding a room of {count:,} triangles", partial(room.read_room, depsgraph, (0, 0, 1.6)))
    bpy.ops.preferences.addon_disable(module="bl_ext.demo.panfusion")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
