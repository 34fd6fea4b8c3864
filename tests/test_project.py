"""The project as it is shipped: the wheel, the zip, the demo and the direction of imports."""

import ast
import json
import os
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image
from support import ROOT, read_exr

import build_addon
import panfusion


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield "." * node.level or node.module.split(".")[0]


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("panfusion", {"backend", "panfusion_backend", "blender_addon", "fastapi"}),
        ("backend", {"blender_addon", "bpy"}),
    ],
)
def test_imports_point_downwards(folder, forbidden):
    assert not forbidden & set(imports(folder))


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("blender_addon", {".", "..", "numpy", "dns", "bpy", "mathutils"}),
        ("blender_addon/link", {".", "numpy", "dns"}),
    ],
)
def test_the_add_on_needs_only_what_blender_has(folder, allowed):
    assert set(imports(folder)) - sys.stdlib_module_names <= allowed


# Each part of a package may import only from the rows above its own.
LAYERS = {
    "panfusion": [
        "errors",
        "runtime imaging prompts quality",
        "formats hdr network",
        "finish loaders sampling model",
        "explore speedups",
        "pipeline",
        "models",
        "painting training",
        "evaluation",
    ],
    "backend": [
        "startup terminal storage",
        "tasks",
        "batch service",
        "commands",
        "cli",
        "__main__",
    ],
    "blender_addon": [
        "link",
        "activity room",
        "light",
        "scene",
        "settings",
        "jobs",
        "operators ui",
        "preferences command",
    ],
}


@pytest.mark.parametrize("folder", LAYERS)
def test_each_part_imports_only_from_the_layers_below_it(folder):
    level = {part: index for index, row in enumerate(LAYERS[folder]) for part in row.split()}
    upwards = set()
    for path in (ROOT / folder).rglob("*.py"):
        parts = path.relative_to(ROOT / folder).with_suffix("").parts
        if parts == ("__init__",):
            continue
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                used = (
                    {node.module.split(".")[0]}
                    if node.module
                    else {alias.name for alias in node.names}
                )
                upwards |= {
                    (parts[0], one) for one in used & level.keys() if level[one] >= level[parts[0]]
                }
    assert not upwards


def test_every_link_in_the_manual_leads_somewhere():
    broken = []
    for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_backend_reaches_a_model_only_through_the_painter():
    assert not {"diffusers", "transformers", "peft", "accelerate"} & set(imports("backend"))
    sources = {path.name: path.read_text("utf-8") for path in (ROOT / "backend").rglob("*.py")}
    assert [
        name
        for name, text in sources.items()
        if re.search(r"\b(pipe|unet|PanFusionPipeline)\b", text)
    ] == []


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    return build_addon.build(folder / "dist", build_addon.build_wheel(folder))


@pytest.mark.slow
def test_blender_validates_the_zip_and_would_write_the_same_index(package):
    import bpy

    tool = [
        sys.executable,
        bpy.utils.system_resource("SCRIPTS", path="addons_core/bl_pkg/cli") + "/blender_ext.py",
    ]
    subprocess.run([*tool, "validate", package], check=True)
    ours = json.loads((index := package.with_name("index.json")).read_text())
    subprocess.run([*tool, "server-generate", "--repo-dir", package.parent], check=True)
    assert ours == json.loads(index.read_text())
    assert ours["data"][0]["version"] == panfusion.__version__


@pytest.mark.slow
def test_the_wheel_in_the_zip_generates_offline_outside_the_checkout(package, tmp_path):
    archive = zipfile.ZipFile(package)
    wheel = zipfile.ZipFile(
        archive.open(next(name for name in archive.namelist() if name.startswith("wheel/")))
    )
    assert {name.split("/")[0] for name in wheel.namelist() if ".dist-info" not in name} == {
        "panfusion",
        "panfusion_backend",
    }
    modules = [
        path for folder in ("panfusion", "backend") for path in (ROOT / folder).rglob("*.py")
    ]
    assert sum(name.endswith(".py") for name in wheel.namelist()) == len(modules)

    wheel.extractall(site := tmp_path / "site")
    script = "import os, panfusion, panfusion_backend.cli as c; "
    script += "assert panfusion.STARTER.is_relative_to(os.getcwd()); c.main()"
    command = [
        sys.executable,
        "-c",
        script,
        "generate",
        "a beach",
        "--steps",
        "2",
        "-o",
        tmp_path / "beach.exr",
    ]
    subprocess.run(command, cwd=site, env=os.environ | {"HF_HUB_OFFLINE": "1"}, check=True)
    assert read_exr((tmp_path / "beach.exr").read_bytes())[0].shape == (512, 1024, 3)


@pytest.mark.slow
def test_the_demo_leaves_a_lit_room_and_a_painted_blockout(tmp_path):
    command = [
        sys.executable,
        ROOT / "examples/light_a_room.py",
        "--out",
        tmp_path,
        "--width",
        "160",
        "--samples",
        "8",
    ]
    subprocess.run(
        command,
        env=os.environ | {"PANFUSION_HOME": str(tmp_path / "home")},
        check=True,
        timeout=600,
    )
    for name, has_layout in (("room", False), ("blockout", True)):
        picture = np.asarray(Image.open(tmp_path / f"{name}.png").convert("RGB"))
        assert 60 < picture.mean() < 200
        assert picture.std() > 10
        settings = json.loads(
            read_exr((tmp_path / f"{name}.exr").read_bytes())[1]["panfusion:settings"]
        )
        assert settings.items() >= {"views": False, "size": 1024, "layout": has_layout}.items()
        assert (tmp_path / f"{name}.blend").stat().st_size > (
            tmp_path / f"{name}.exr"
        ).stat().st_size
    assert not list((tmp_path / "home/backends").iterdir())
