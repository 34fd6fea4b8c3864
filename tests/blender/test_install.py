"""The installer, with the real uv. The wheel is a small one, so that PyTorch is not downloaded."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import bpy
import pytest
from support import drive

import build_addon


@pytest.fixture
def installer(addon, tmp_path, monkeypatch):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path / "Zoë's 日本語 home"))
    monkeypatch.setattr(addon("link.installer"), "WHEELS", tmp_path / "whéel dir")
    (tmp_path / "whéel dir").mkdir()
    return addon("link.installer")


def ship(installer, version, main):
    for old in installer.WHEELS.iterdir():
        old.unlink()
    with zipfile.ZipFile(installer.WHEELS / f"panfusion-{version}-py3-none-any.whl", "w") as wheel:
        about = f"panfusion-{version}.dist-info"
        wheel.writestr("panfusion_backend/__main__.py", main)
        wheel.writestr(
            f"{about}/METADATA", f"Metadata-Version: 2.1\nName: panfusion\nVersion: {version}\n"
        )
        wheel.writestr(
            f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{about}/RECORD", "")


@pytest.mark.slow
def test_it_installs_updates_rolls_back_resumes_and_removes(addon, installer):
    def answer():
        return subprocess.run(
            addon("link.local").command(""), capture_output=True, text=True
        ).stdout.strip()

    ship(installer, "1", "print('one')")
    with pytest.raises(RuntimeError, match="Allow Online Access"):
        bpy.ops.panfusion.install()
    drive(installer.install())
    assert (answer(), installer.is_outdated()) == ("one", False)

    ship(installer, "2", "raise SystemExit('no such driver')")
    assert installer.is_outdated()
    with pytest.raises(addon("link").Problem, match="Checking the backend failed: no such driver"):
        drive(installer.install())
    assert (answer(), len(list(installer.root().glob("env-*")))) == ("one", 1)

    ship(installer, "3", "print('three')")
    drive(
        steps := installer.install(),
        lambda progress: progress and progress.message == "Checking the backend",
    )
    steps.close()
    assert (answer(), addon("link.children")._tools) == ("one", set())
    drive(installer.install())
    assert (answer(), len(list(installer.root().glob("env-*")))) == ("three", 1)

    bpy.ops.panfusion.uninstall()
    assert not installer.root().exists()


def test_the_disk_is_checked_first(addon, installer, monkeypatch):
    ship(installer, "1", "")
    usage = installer.shutil.disk_usage(".")
    monkeypatch.setattr(installer.shutil, "disk_usage", lambda _: usage._replace(free=5e8))
    with pytest.raises(addon("link").Problem, match=r"needs \d+ GB, .* has 0.5 GB free"):
        drive(installer.install())
    assert list(installer.root().iterdir()) == []


def test_a_model_is_imported_listed_used_and_removed(addon, scene, server):
    from panfusion import STARTER

    bpy.ops.panfusion.import_model(
        filepath=str(STARTER / "model_index.json"), name="nights", trigger="at night"
    )
    try:
        assert (
            next(one.name for one in addon("activity").activity.models if one.default) == "nights"
        )
        bpy.ops.panfusion.generate(prompt="a meadow", size=64)
        assert scene.world["panfusion"]["model"] == "nights"
    finally:
        bpy.ops.panfusion.remove_model(name="nights")
    assert "nights" not in [one.name for one in addon("activity").activity.models]
    with pytest.raises(RuntimeError, match="Importing failed: there is no model"):
        bpy.ops.panfusion.import_model(filepath="/absent/last.ckpt")


def test_the_panel_follows_a_download_by_the_commands_own_report(addon, tmp_path, monkeypatch):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    log = addon("link.children").tool_log()
    log.write_text(
        '{"stage": "Downloading", "fraction": 0.25}\nA note about 99%| of it\n{"stage": "Down'
    )
    assert addon("link.local")._reported_fraction() == 0.25


SEARCH = """
import os, sys, bpy
bpy.context.preferences.extensions.repos.new(name="own", module="own", custom_directory=sys.argv[2])
bpy.ops.extensions.package_install_files(filepath=sys.argv[1], repo="own", enable_on_install=True)
bpy.ops.preferences.addon_disable(module="bl_ext.own.panfusion")
bpy.ops.preferences.addon_enable(module="bl_ext.own.panfusion")
list(sys.modules["bl_ext.own.panfusion.link.discovery"].discover(0))
print(sys.modules["dns"].__file__, flush=True)
os._exit(0)
"""


@pytest.mark.slow
def test_the_network_is_searched_with_the_dnspython_that_the_add_on_brings(tmp_path):
    (tmp_path / "repo").mkdir()
    command = [
        sys.executable,
        "-c",
        SEARCH,
        build_addon.build(tmp_path / "dist"),
        tmp_path / "repo",
    ]
    own_settings = os.environ | {"BLENDER_USER_RESOURCES": str(tmp_path / "blender")}
    said = subprocess.run(
        command, env=own_settings, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert Path(said.splitlines()[-1]).is_relative_to(tmp_path / "blender")
