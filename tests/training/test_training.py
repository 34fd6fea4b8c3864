import copy
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertModel

from panfusion import PanFusionAdapter, PanFusionPipeline
from panfusion.imaging import sphere
from panfusion.network.rig import Rig, view_images
from panfusion.training import loop
from panfusion.training.batches import Batches
from panfusion.training.data import Panoramas
from panfusion.training.diffusion import STARTER, train_base, train_part
from panfusion.training.examples import find_examples
from panfusion.training.loop import Budget
from panfusion.training.starter import new_pipeline
from panfusion.training.synthetic.dataset import compose, subject_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory, starter):
    """The folders that `panfusion train --recipe smoke` leaves.

    A tiny teacher stands in for the download.
    """
    folder = tmp_path_factory.mktemp("training")
    config = BertConfig(
        vocab_size=len(starter.tokenizer), hidden_size=24, num_hidden_layers=1, intermediate_size=24
    )
    BertModel(config).save_pretrained(folder / "teacher")
    starter.tokenizer.save_pretrained(folder / "teacher")
    script = (
        "import panfusion.training.text as t, panfusion_backend.cli as c; t.TEACHER = 'teacher'; "
        "c.main()"
    )
    options = ["--recipe", "smoke", "--work", ".", "-o", "model"]
    subprocess.run(
        [sys.executable, "-c", script, "train", *options], cwd=folder, check=True, timeout=600
    )
    return folder


@pytest.fixture
def batches(trained, starter):
    torch.manual_seed(0)
    pipe = new_pipeline(starter.vae, starter.tokenizer, starter.text_encoder)
    pipe.register_to_config(default_steps=1)
    return Batches(
        pipe, Panoramas.load(find_examples(trained / "smoke/data"), 128, trained), trained
    )


def train_adapter(batches, budget, checkpoint):
    return train_part(batches, batches.pipe.adapter, STARTER, budget, checkpoint)


def test_the_command_renders_data_and_leaves_a_model_that_runs(trained):
    rows = [
        json.loads(line)
        for line in (trained / "smoke/data/metadata.jsonl").read_text().splitlines()
    ]
    assert [bool(row["layout_file_name"]) for row in rows] == [
        subject_of(n).walls is not None for n in range(4)
    ]
    image = PanFusionPipeline.from_pretrained(trained / "model")(
        "a loft", num_inference_steps=1
    ).images[0]
    assert image.size == (256, 128)


def test_the_base_loss_falls(batches, tmp_path):
    losses = train_base(batches, Budget(50, 3, 2e-3), tmp_path / "base.pt")
    assert np.mean(losses[-15:]) < 0.8 * np.mean(losses[:15])


def test_without_bf16_the_optimizer_multiplies_in_fp32(monkeypatch):
    monkeypatch.setenv("PANFUSION_FP32", "1")
    model = torch.nn.Linear(32, 32)
    model(torch.randn(64, 32)).square().mean().backward()
    with torch.profiler.profile(record_shapes=True) as profile:
        loop.Optimizer(model, muon=True).step(1e-3)
    products = [event for event in profile.events() if event.name == "aten::addmm"]
    assert {event.input_dtypes[0] for event in products} == {"float"}


def test_the_adapter_learns_on_a_frozen_base(batches, tmp_path):
    pipe = batches.pipe
    frozen = copy.deepcopy(pipe.unet.state_dict())
    fresh = copy.deepcopy(pipe.adapter.state_dict())
    train_adapter(batches, Budget(3, 1, 1e-3), tmp_path / "adapter.pt")
    torch.testing.assert_close(pipe.unet.state_dict(), frozen, rtol=0, atol=0)
    unchanged = [
        name for name, weight in pipe.adapter.named_parameters() if torch.equal(weight, fresh[name])
    ]
    assert unchanged == []


def test_a_killed_run_resumes_to_the_same_weights(batches, tmp_path, monkeypatch):
    pipe = batches.pipe
    budget = Budget(4, 1, 1e-3)
    draw = batches.draw
    drawn = []
    start = copy.deepcopy(pipe.adapter)
    train_adapter(batches, budget, tmp_path / "unbroken.pt")
    want = pipe.adapter.state_dict()
    pipe.adapter = start

    def dies_at_the_fourth_step(*args):
        drawn.append(args)
        if len(drawn) == 4:
            raise KeyboardInterrupt
        return draw(*args)

    monkeypatch.setattr(loop, "SAVE_EVERY", 2)
    monkeypatch.setattr(batches, "draw", dies_at_the_fourth_step)
    with pytest.raises(KeyboardInterrupt):
        train_adapter(batches, budget, tmp_path / "killed.pt")
    pipe.adapter = PanFusionAdapter.from_unet(pipe.unet)
    train_adapter(batches, budget, tmp_path / "killed.pt")
    assert len(drawn) == 6
    torch.testing.assert_close(pipe.adapter.state_dict(), want, rtol=0, atol=0)


def test_training_views_look_where_their_noise_comes_from():
    pano = torch.from_numpy(sphere.directions(64)).float().permute(2, 0, 1).expand(2, -1, -1, -1)
    cameras = sphere.random_cameras(np.random.default_rng(0), 6).reshape(2, 3, 2)
    assert (view_images(pano, cameras, 8) - Rig(cameras).sample(pano, 8)).abs().max() < 0.05


def test_a_scenes_distance_map_matches_its_walls():
    import bpy  # noqa: F401  it provides mathutils
    from mathutils.bvhtree import BVHTree

    number = next(n for n in range(100) if subject_of(n).place == "hall")
    stage, _, layout = compose(number)
    corners = np.concatenate(stage.triangles).reshape(-1, 3)
    tree = BVHTree.FromPolygons(corners.tolist(), np.arange(len(corners)).reshape(-1, 3).tolist())
    rays = sphere.directions(128)[::4, ::4].reshape(-1, 3)
    layout = layout[::4, ::4].ravel()
    hits = np.array([tree.ray_cast((0, 0, 0), ray)[3] or np.inf for ray in rays.tolist()])
    # The rest is furniture and windows.
    assert np.isclose(hits, layout, rtol=1e-3)[np.isfinite(layout)].mean() > 0.75
