"""A new family of models is one class and one entry in the catalogue, and every task then runs on
it.
"""

import json

import numpy as np
import pytest
from flat_painter import COLOUR
from panfusion_backend.tasks.requests import EnhanceRequest, ExploreRequest, GenerateRequest
from panfusion_backend.tasks.runner import Runner
from support import box_distances, encoded, npy_bytes, read_exr

from panfusion.formats.export import encode_exr
from panfusion.imaging.color import to_linear
from panfusion.models.store import ModelSpec
from panfusion.runtime.monitor import Stage

pytestmark = pytest.mark.usefixtures("flat_model")
GREY = encode_exr(np.full((32, 64, 3), 0.5, np.float32), {"licence": "Mine"})
ROOM = npy_bytes(box_distances(32))


@pytest.fixture
def runner():
    return Runner(ModelSpec(name="flat"))


def stages(runner):
    return [stage for stage, *_ in runner.models.painter.calls]


def test_generating_hands_it_the_options_and_the_room(runner):
    request = GenerateRequest(
        prompt="a hall", negative_prompt="fog", seed=3, steps=7, layout=ROOM, layout_strength=0.5
    )
    result = runner.run(request)
    ((_, options, room),) = runner.models.painter.calls
    assert (options.prompt, options.negative_prompt, options.seed, options.steps) == (
        "a hall",
        "fog",
        3,
        7,
    )
    assert (room.distances.shape, room.strength) == ((32, 64), 0.5)
    np.testing.assert_allclose(
        result.radiance, np.tile(to_linear(COLOUR), (512, 1024, 1)), rtol=0.01
    )
    assert (result.header["model"], result.header["licence"]) == ("flat", "CC0 + Room terms")
    assert json.loads(result.header["settings"]).items() >= {"steps": 7, "layout": True}.items()


def test_repainting_changes_what_is_under_the_mask(runner):
    mask = np.zeros((32, 64), np.uint8)
    mask[:, :32] = 255
    radiance = runner.run(
        GenerateRequest(prompt="a hall", image=GREY, mask=encoded(mask), strength=1)
    ).radiance
    assert (radiance[:, 32:] == 0.5).all()
    assert radiance[16, 16, 2] > 2 * radiance[16, 16, 0]


def test_enhancing_has_it_repaint_the_poles_and_add_detail(runner):
    stripes = np.tile(np.uint8([60, 200]).repeat(4), (64, 16))
    result = runner.run(
        EnhanceRequest(prompt="a hall", image=encoded(stripes), detail=0.3, size=256)
    )
    assert stages(runner) == [Stage.REPAIRING_POLES, Stage.ADDING_DETAIL]
    assert result.radiance.shape == (128, 256, 3)


def test_exploring_has_it_fill_the_holes(runner):
    distances = box_distances(32)
    distances[12:24, 10:20] = 1
    request = ExploreRequest(
        image=GREY, layout=npy_bytes(distances), furniture=False, directions=[0], step_count=1
    )
    result = runner.run(request)
    assert set(stages(runner)) == {Stage.FILLING_HOLES}
    assert result.header["licence"] == "Mine + CC0"


def test_the_commands_list_it_and_use_it(command, tmp_path):
    assert "flat" in [
        model["name"] for model in json.loads(command("models", "--json").out) if model["installed"]
    ]
    command("generate", "a hall", "--model", "flat", "--size", 64, "-o", tmp_path / "out.exr")
    assert read_exr((tmp_path / "out.exr").read_bytes())[1]["panfusion:model"] == "flat"
