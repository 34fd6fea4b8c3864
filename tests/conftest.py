import atexit
import os
import sys

import pytest
from support import Server

if "PYTEST_XDIST_WORKER" in os.environ:  # each process gets its share of the cores
    share = max(1, (os.cpu_count() or 1) // int(os.environ["PYTEST_XDIST_WORKER_COUNT"]))
    os.environ.setdefault("OMP_NUM_THREADS", str(share))


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keeps the tests away from the user's own backend and Blender settings."""
    folder = tmp_path_factory.mktemp("hôme with spaces")
    os.environ["PANFUSION_HOME"] = str(folder / "panfusion")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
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


@pytest.fixture(scope="session")
def repositories(tmp_path_factory):
    from families import write_repositories

    write_repositories(root := tmp_path_factory.mktemp("hub"))
    return root


@pytest.fixture
def hub(repositories, tmp_path, monkeypatch):
    """A stand-in hub, an empty cache and no installed models, for this process and its children."""
    from hub import Hub
    from huggingface_hub import constants, hf_api

    with Hub(repositories) as running:
        cache = str(tmp_path / "cache")
        names = {"HF_ENDPOINT": running.url, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": "0"}
        for name, value in (names | {"PANFUSION_HOME": str(tmp_path / "home")}).items():
            monkeypatch.setenv(name, value)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, running.url)
        names = {"ENDPOINT": running.url, "HF_HUB_CACHE": cache, "HF_HUB_OFFLINE": False}
        for name, value in (names | {"HUGGINGFACE_CO_URL_TEMPLATE": template}).items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr(hf_api.api, "endpoint", running.url)
        yield running
        running.shutdown()


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process, which saves importing torch each time.

    A refusal raises SystemExit.
    """
    from panfusion_backend.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["panfusion", *map(str, arguments)])
        capsys.readouterr()
        main()
        return capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def runner():
    from panfusion_backend.tasks.runner import Runner

    from panfusion.models.store import ModelSpec

    return Runner(ModelSpec(name="starter"))


@pytest.fixture
def flat_model(tmp_path, monkeypatch):
    """Installs the model 'flat', of a family that the product does not have."""
    from panfusion.models import store
    from panfusion.models.catalogue import FAMILIES, Family, Model

    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path / "home"))
    monkeypatch.setitem(FAMILIES, "flat", Family(painter="flat_painter:FlatPainter", parameters=0))
    store.save(
        store.Installed(model=Model(name="flat", family="flat"), path=tmp_path),
        store.folder_of("flat"),
    )


def pytest_collection_modifyitems(items):
    for item in items:
        if {"server", "repositories"} & set(item.fixturenames):  # they take seconds to set up
            item.add_marker(pytest.mark.slow)


def pytest_sessionfinish(exitstatus):
    """bpy stops its threads only when the last reference to the module goes, and hangs at exit if
    pytest kept one.
    """
    if "bpy" in sys.modules:
        atexit.register(os._exit, exitstatus)
        atexit.register(sys.stdout.flush)
