"""Times the starter through the library, the command, HTTP and Blender, at a usual and at a large
size.

    python -m benchmarks.interfaces

Each figure is the median of three runs. The command starts cold every time; the others are warm.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import bpy
import numpy as np
from panfusion_backend.tasks.requests import GenerateRequest
from panfusion_backend.tasks.runner import Runner

from examples.interior import living_room
from examples.light_a_room import install_addon
from panfusion import models
from panfusion.models.store import ModelSpec
from panfusion.training.synthetic.dataset import compose

PROMPT = "a quiet study with green walls in the afternoon"
SIZES = (1024, 8192)
ROOM = 20_005  # a scene with a layout
FAR = ("--step-length", 0.07, "--step-count", 12, "--directions", *range(0, 360, 45))


def report(label: str, work: Callable[[], object], runs: int = 3) -> None:
    times = []
    notes = ""
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        notes = result if isinstance(result, str) else ""
    print(f"| {label} | {statistics.median(times):.2f} s | {notes} |", flush=True)


def command(*arguments: object, status: int = 0) -> str:
    """Runs it, and gives its peak memory.

    A fresh Python starts it, since a child's peak begins at its parent's.
    """
    script = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:], "
        "stdout=subprocess.DEVNULL); "
    )
    script += "print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    words = [
        sys.executable,
        "-S",
        "-c",
        script,
        sys.executable,
        "-m",
        "panfusion_backend",
        *map(str, arguments),
    ]
    result = subprocess.run(words, capture_output=True, text=True)
    got, peak = map(int, result.stdout.split())
    assert got == status, result.stderr
    return f"{peak / 1e6:.1f} GB"


def drive(steps: Iterator[object]) -> str:
    """Run the add-on's steps as its timer does, and give the longest that its thread was kept
    waiting.
    """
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
    runner = Runner(ModelSpec(name="starter"))
    out = folder / "out.exr"
    runner.run(GenerateRequest(prompt=PROMPT))
    pipe = models.load("starter")
    pipe.set_progress_bar_config(disable=True)
    report("library, the pipeline call", partial(pipe, PROMPT))
    report("library, with both branches", partial(pipe, PROMPT, views=True))
    report("command, --help", partial(command, "--help"))
    report(
        "command, refusing an empty prompt", partial(command, "generate", "", "-o", out, status=1)
    )
    for size in (*SIZES, 16384):
        report(
            f"generate, {size}",
            partial(command, "generate", PROMPT, "--size", size, "-o", out),
            3 if size in SIZES else 1,
        )
    for size in SIZES:
        photo = folder / "photo.jpg"
        photo.write_bytes(
            runner.run(GenerateRequest(prompt="a sunny beach", size=size)).encode("jpg")
        )
        report(f"enhance, a JPEG of {size}", partial(command, "enhance", photo, "-o", out))
        (folder / "room.exr").write_bytes(
            runner.run(GenerateRequest(prompt=PROMPT, size=size)).encode("exr")
        )
        np.save(folder / "room.npy", np.asarray(compose(ROOM)[2]))
        given = (
            folder / "room.exr",
            "--layout",
            folder / "room.npy",
            "--no-furniture",
            "--size",
            size,
        )
        report(f"explore, {size}", partial(command, "explore", *given, "-o", folder / "scene"), 1)
    report(
        "explore, 96 steps",
        partial(command, "explore", *given, "--size", 1024, *FAR, "-o", folder / "scene"),
        1,
    )
    report("models", partial(command, "models"))
    for count in (10, 100):
        (folder / "list.txt").write_text("\n".join(f"{PROMPT} {number}" for number in range(count)))
        report(
            f"batch, {count} rows",
            partial(command, "batch", folder / "list.txt", "-o", folder / str(count)),
            1,
        )
    (folder / "list.txt").write_text("\n".join(f"{PROMPT} {number}" for number in range(10_000)))
    report(
        "batch, checking 10,000 rows",
        partial(command, "batch", folder / "list.txt", "-o", folder, "--check"),
        1,
    )


def http_and_blender(folder: Path) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    living_room.blockout()
    install_addon(folder)
    bpy.ops.panfusion.generate(prompt=PROMPT)
    names = ("link.generation", "link.local", "jobs.generate", "jobs.order", "jobs.explore")
    generation, local, work, order, explore = (
        sys.modules[f"bl_ext.demo.panfusion.{name}"] for name in names
    )
    client = local.recorded()[0]

    def over_http(size: int) -> str:
        return drive(generation.generate(client, {"prompt": PROMPT, "size": size}))

    for size in SIZES:
        report(f"HTTP, {size}", partial(over_http, size))

    job = client.submit({"prompt": PROMPT, "steps": 150})
    answers = []
    while client.job(job.id).state != "done":
        start = time.perf_counter()
        client.check()
        answers.append(time.perf_counter() - start)
        time.sleep(0.02)
    median = 1000 * statistics.median(answers)
    worst = 1000 * max(answers)
    print(f"| HTTP, status during a job | median {median:.0f} ms | worst {worst:.0f} ms |")

    def from_panel(act: Callable[[object], Iterator[object]], **given: object) -> str:
        def steps() -> Iterator[object]:
            panel = bpy.context.scene.panfusion
            values = {name: getattr(panel, name) for name in type(panel).__annotations__}
            options = SimpleNamespace(**values | {"prompt": PROMPT, "outside": ""} | given)
            yield from act(order.read(bpy.context, options, new_seed=True))

        return drive(steps())

    whole = partial(work.generate, count=1, download=False, can_ask=False)
    for size in SIZES:
        report(f"Blender, room to world, {size}", partial(from_panel, whole, size=size))
        original = bpy.context.scene.world.name
        steps = explore.make_explorable(bpy.context, bpy.context.scene.panfusion, download=False)
        report(f"Blender, making it explorable, {size}", partial(drive, steps), 1)
        bpy.ops.panfusion.apply(world=original)

    props = bpy.data.collections.new("Props")
    bpy.context.scene.collection.children.link(props)
    crumb = bpy.data.meshes.new("Crumb")
    crumb.from_pydata([(0, 0, 0), (0.1, 0, 0), (0, 0.1, 0.1)], [], [(0, 1, 2)])
    for count in (1000, 10_000):
        for place in np.random.default_rng(count).uniform(
            (-1, -1, 0), (1, 1, 0.5), (count - len(props.objects), 3)
        ):
            thing = bpy.data.objects.new("Crumb", crumb)
            props.objects.link(thing)
            thing.location = place
        bpy.context.view_layer.update()
        report(
            f"Blender, room to world among {count:,} objects",
            partial(from_panel, whole, size=1024, room_use="PAINT"),
        )
        name = bpy.context.scene.world.name
        for operator, given in {
            "adjust": {"exposure": 1},
            "ground": {},
            "project": {},
            "restore": {},
            "apply": {"world": name},
        }.items():
            report(
                f"Blender, {operator} among {count:,}",
                partial(getattr(bpy.ops.panfusion, operator), **given),
                1,
            )
        report(
            f"Blender, lighting among {count:,}",
            partial(from_panel, whole, size=1024, room_use="LIGHT"),
        )
    bpy.data.batch_remove(list(props.objects))
    bpy.ops.panfusion.restore()

    dense = bpy.data.objects["Room"].modifiers.new("Dense", "SUBSURF")
    dense.subdivision_type = "SIMPLE"
    for levels in (0, 7, 8):
        dense.levels = levels
        count = len(
            bpy.data.objects["Room"]
            .evaluated_get(bpy.context.evaluated_depsgraph_get())
            .data.loop_triangles
        )
        report(f"Blender, finding a room of {count:,} triangles", partial(from_panel, work.prepare))
        report(
            f"Blender, lighting a room of {count:,} triangles",
            partial(from_panel, whole, room_use="LIGHT"),
            1,
        )

    bpy.ops.wm.read_homefile(use_empty=True)
    living_room.furnished()
    for size in SIZES:
        for prompt in ("a sunlit room", "a room at night"):
            report(
                f"Blender, lighting {prompt}, {size}",
                partial(from_panel, whole, size=size, prompt=prompt),
            )
    bpy.ops.preferences.addon_disable(module="bl_ext.demo.panfusion")
    report(
        "Blender, enabling the add-on",
        partial(bpy.ops.preferences.addon_enable, module="bl_ext.demo.panfusion"),
        1,
    )
    bpy.ops.preferences.addon_disable(module="bl_ext.demo.panfusion")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ["PANFUSION_HOME"] = name
        if "blender" not in sys.argv:
            library_and_command(Path(name))
        http_and_blender(Path(name))
    sys.stdout.flush()
    os._exit(0)  # the bpy module would hang at exit
