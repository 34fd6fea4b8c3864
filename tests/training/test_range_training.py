"""Training the range networks."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from benchmarks.lighting import blender_hdris, load
from panfusion.hdr.network import RangeNetwork
from panfusion.hdr.reading import WEIGHTS
from panfusion.training.hdr.cameras import shoot
from panfusion.training.hdr.examples import Example
from panfusion.training.hdr.loss import range_losses
from panfusion.training.hdr.train import RangeRecipe, groups, train_range
from panfusion.training.loop import Budget


@pytest.mark.parametrize(
    "names",
    [
        ("studio_01", "studio_02"),
        ("koppie", "koppie_puresky"),
        ("kloofendal_43d_clear_puresky", "kloofendal_48d_partly_cloudy"),
    ],
)
def test_the_hdris_of_one_place_stay_together(names):
    found = groups([*names, "a", "b", "c"])
    assert found[0] == found[1]
    assert set(found) == {0, 1, 2, 3}


def test_every_camera_keeps_mid_grey():
    grey = torch.full((3, 32, 64), 0.18)
    for seed in range(40):
        shot = shoot(grey, np.random.default_rng(seed))
        assert shot.linear.mean() == pytest.approx(0.18, abs=0.005)


@pytest.mark.slow
def test_training_lowers_the_loss_and_writes_weights_like_the_bundled_ones(tmp_path):
    pytest.importorskip("bpy")
    hdris = {path.stem: load(path) for path in blender_hdris()[:4]}
    recipe = RangeRecipe(2, 1, 1, shared=Budget(15, 2, 5e-3), member=Budget(2, 3, 1e-3))
    output = tmp_path / "range.safetensors"
    train_range(hdris, recipe, tmp_path, output, torch.device("cpu"))

    seen = Example.from_tensors([one.float() for one in torch.load(tmp_path / "sketches-0.pt")])

    def loss(network):
        return sum(range_losses(network.eval()(seen.features, seen.hints), seen).values())

    torch.manual_seed(0)
    network = RangeNetwork()
    before = loss(network)
    network.load_state_dict(torch.load(tmp_path / "member0.pt")["model"])
    assert loss(network) < 0.9 * before
    assert load_file(output).keys() == load_file(WEIGHTS).keys()
