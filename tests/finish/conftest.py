import pytest

from benchmarks.lighting import blender_hdris, load


@pytest.fixture(scope="session")
def hdris():
    """The eight photographed HDRIs in bpy, 1024 wide. Nothing was trained on them."""
    pytest.importorskip("bpy")
    return {path.stem: load(path) for path in blender_hdris()}
