import importlib

import pytest

import build_addon


@pytest.fixture(scope="session")
def addon(tmp_path_factory):
    """The extension, installed from its built zip. Call it with the name of a module inside."""
    import bpy
    from sets import MODULE

    folder = tmp_path_factory.mktemp("extensions")
    package = build_addon.build(folder / "dist")
    (folder / "repo").mkdir()
    bpy.context.preferences.extensions.repos.new(
        name="tests", module="tests", custom_directory=str(folder / "repo")
    )
    bpy.ops.extensions.package_install_files(
        filepath=str(package), repo="tests", enable_on_install=True
    )
    yield lambda name: importlib.import_module(f"{MODULE}.{name}")
    bpy.ops.preferences.addon_disable(module=MODULE)


@pytest.fixture
def scene(addon):
    import bpy

    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.cursor.location = (0, 0, 1.5)
    return bpy.context.scene


@pytest.fixture(autouse=True)
def model_stays_loaded(addon, monkeypatch, request):
    """Loading it again after every render would only take time."""
    if "unloaded" not in request.node.name:
        monkeypatch.setattr(addon("link.local"), "unload", lambda: None)
