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
from typing import Any

import bpy
from panfusion_backend.request import Request
from panfusion_backend.runner import Runner

PROMPT = "a quiet study with green walls in the afternoon"
SIZES = (1024, 8192)


def report(label: str, work: Callable[[], object], runs: int = 3) -> None:
    times, notes = [], ""
    for _ in range(runs):
        start, result = time.perf_counter(), work()
        times.append(time.perf_counter() - start)
        notes = result if isinstance(result, str) else ""
    print(f"| {label} | {statistics.median(times):.2f} s | {notes} |", flush=True)


def command(*arguments: object, status: int = 0) -> str:
    """Runs it, and gives its peak memory. A fresh Python starts it, since a child's peak begins at its parent's."""
    script = "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL); "
    script += "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    words = [sys.executable, "-S", "-c", script, sys.executable, "-m", "panfusion_backend", *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, text=True)
    got, peak = map(int, result.stdout.split())
    assert got == status, result.stderr
    return f"{peak / 1e6:.1f} GB"


def drive(steps: Any) -> Any:
    """Run the add-on's steps as its timer does, and give the longest that its thread was kept waiting."""
    longest = 0.0
    while True:
        start = time.perf_counter()
        try:
            time.sleep(0.01)
            next(steps)
        except StopIteration:
            return f"longest pause {1000 * max(longest, time.perf_counter() - start - 0.01):.0f} ms"
        longest = max(longest, time.perf_counter() - start - 0.01)


def library_and_command(folder: Path) -> None:
    runner, out = Runner("starter"), folder / "out.exr"
    runner.run(Request(prompt=PROMPT))
    report("library, the pipeline call", partial(runner.engine.pipe, PROMPT))
    report("library, with both branches", partial(runner.engine.pipe, PROMPT, views=True))
    report("command, --help", partial(command, "--help"))
    report("command, refusing an empty prompt", partial(command, "generate", "", "-o", out, status=1))
    for size in (*SIZES, 16384):
        report(
            f"generate, {size}", partial(command, "generate", PROMPT, "--size", size, "-o", out), 1 + 2 * (size < 9000)
        )
    for size in SIZES:
        (photo := folder / "photo.jpg").write_bytes(
            runner.run(Request(prompt="a sunny beach", size=size)).encode("jpg")
        )
        report(f"enhance, a JPEG of {size}", partial(command, "enhance", photo, "-o", out))
    (folder / "list.txt").write_text("\n".join(f"{PROMPT} {number}" for number in range(10_000)))
    report("batch, checking 10,000 rows", partial(command, "batch", folder / "list.txt", "-o", folder, "--check"), 1)


def http_and_blender(folder: Path) -> None:
    demo = runpy.run_path(str(Path(__file__).parent.parent / "examples/light_a_room.py"))
    bpy.ops.wm.read_factory_settings(use_empty=True)
    demo["build_room"]()
    demo["build_props"]()
    demo["install_addon"](folder)
    bpy.ops.panfusion.generate(prompt=PROMPT)
    names = ("link.generation", "link.local", "work", "order")
    generation, local, work, order = (sys.modules[f"bl_ext.demo.panfusion.{name}"] for name in names)
    client = local.recorded()[0]
    for size in SIZES:
        report(f"HTTP, {size}", lambda size=size: drive(generation.generate(client, {"prompt": PROMPT, "size": size})))  # type: ignore[misc]

    job, answers = client.call("POST", "jobs", {"prompt": PROMPT, "steps": 150}), []
    while client.call("GET", f"jobs/{job['id']}")["state"] != "done":
        start = time.perf_counter()
        client.check()
        answers.append(time.perf_counter() - start)
        time.sleep(0.02)
    median, worst = 1000 * statistics.median(answers), 1000 * max(answers)
    print(f"| HTTP, status during a job | median {median:.0f} ms | worst {worst:.0f} ms |")

    def from_panel(act: Callable[[Any], Any], **given: Any) -> Any:
        def steps() -> Any:
            settings = bpy.context.scene.panfusion
            yield from act(
                order.read(bpy.context, lambda name: given.get(name, getattr(settings, name)), new_seed=True)
            )

        given["prompt"] = PROMPT
        return drive(steps())

    whole = partial(work.generate, count=1, download=False, can_ask=False)
    for size in SIZES:
        report(f"Blender, room to world, {size}", partial(from_panel, whole, size=size))
    dense = bpy.data.objects["Room"].modifiers.new("Dense", "SUBSURF")
    dense.subdivision_type = "SIMPLE"
    for levels in (0, 7, 8):
        dense.levels = levels
        count = len(bpy.data.objects["Room"].evaluated_get(bpy.context.evaluated_depsgraph_get()).data.loop_triangles)
        report(f"Blender, finding a room of {count:,} triangles", partial(from_panel, work.prepare))
    bpy.ops.preferences.addon_disable(module="bl_ext.demo.panfusion")
    report("Blender, enabling the add-on", partial(bpy.ops.preferences.addon_enable, module="bl_ext.demo.panfusion"), 1)
    bpy.ops.preferences.addon_disable(module="bl_ext.demo.panfusion")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["PANFUSION_HOME"] = name
        if "blender" not in sys.argv:
            library_and_command(Path(name))
        http_and_blender(Path(name))
