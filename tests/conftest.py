import atexit
import os
import sys

import pytest
from support import Server


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keeps the tests away from the user's own backend and Blender settings."""
    folder = tmp_path_factory.mktemp("hôme with spaces")
    os.environ["PANFUSION_HOME"] = str(folder / "panfusion")
    os.environ["BLENDER_USER_RESOURCES"] = str(folder / "blender")
    for name in ("PANFUSION_URL", "PANFUSION_TOKEN"):
        os.environ.pop(name, None)
    return folder / "panfusion"


@pytest.fixture(scope="session")
def standins(tmp_path_factory):
    import standin

    folder = tmp_path_factory.mktemp("standin")
    standin.write(folder)
    return folder


@pytest.fixture(scope="session")
def starter():
    from panfusion import STARTER, PanFusionPipeline

    pipe = PanFusionPipeline.from_pretrained(STARTER)
    pipe.set_progress_bar_config(disable=True)
    return pipe


@pytest.fixture(scope="session")
def server(home):
    with Server() as running:
        yield running


def pytest_sessionfinish(exitstatus):
    """bpy stops its threads only when the last reference to the module goes, and hangs at exit if pytest kept one."""
    if "bpy" in sys.modules:
        atexit.register(os._exit, exitstatus)
        atexit.register(sys.stdout.flush)
