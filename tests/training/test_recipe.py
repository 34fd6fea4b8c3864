"""`panfusion train` on the user's own data."""

import copy
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, box_distances, npy_bytes, read_exr, relative_error
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from panfusion import PanFusionPipeline
from panfusion.errors import PanFusionError
from panfusion.formats.export import ENCODERS
from panfusion.imaging import sphere
from panfusion.imaging.color import from_srgb8
from panfusion.models.catalogue import FAMILIES
from panfusion.training.batches import Batches, Mix
from panfusion.training.data import Panoramas
from panfusion.training.diffusion import LAYOUT, train_part
from panfusion.training.examples import find_examples
from panfusion.training.loop import Budget
from panfusion.training.recipe import Settings, extend

PICTURE = np.rint(100 + 60 * sphere.directions(64)).astype(np.uint8)
MILLIMETRES = (box_distances(64) * 1000).astype(np.uint16)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture
def folder(tmp_path):
    for name, picture in (("a.png", PICTURE), ("more/été.JPG", PICTURE[::-1])):
        put(path := tmp_path / "data" / name, picture)
        put(path.with_suffix(".txt"), "\ufeffa striped room\r\n\r\nanother caption\r\n")
        put(path.with_suffix(".layout.npy"), npy_bytes(box_distances(32)))
    put(tmp_path / "data/._a.png", b"left by a Mac")
    return tmp_path / "data"


def load(folder, height=64, split="train"):
    return Panoramas.load(find_examples(folder, split), height, folder.parent / "work")


def test_every_way_of_laying_data_out_gives_the_same_example(tmp_path):
    put(tmp_path / "beside/a.png", PICTURE), put(tmp_path / "beside/a.txt", "a café, lit")
    put(tmp_path / "beside/a.layout.png", MILLIMETRES)
    row = {"file_name": "a.hdr", "text": "a café, lit", "layout_file_name": "maps/a.png"}
    (
        put(tmp_path / "jsonl/train/metadata.jsonl", json.dumps(row)),
        put(tmp_path / "jsonl/test/b.png", b"not for training"),
    )
    put(tmp_path / "jsonl/train/a.hdr", ENCODERS["hdr"](from_srgb8(PICTURE), {}))
    put(tmp_path / "jsonl/train/maps/a.png", MILLIMETRES)
    table = "File Name;Caption;conditioning_image\r\npics\\a.exr;a café, lit;a.png\r\n"
    (
        put(tmp_path / "csv/metadata.csv", table.encode("cp1252")),
        put(tmp_path / "csv/a.png", MILLIMETRES),
    )
    put(tmp_path / "csv/pics/a.exr", ENCODERS["exr"](from_srgb8(PICTURE), {}))
    for view in ("v1", "v2"):
        put(tmp_path / f"mp3d/house/blip3_stitched/{view}.txt", "a café, lit")
        put(tmp_path / f"mp3d/house/matterport_stitched_images/{view}.png", PICTURE[:, ::-1])
    put(tmp_path / "mp3d/house/matterport_aligned_images/v1.png", PICTURE)
    put(tmp_path / "mp3d/house/layout/v1/layout_distance_map.png", MILLIMETRES)
    for split, view in (("train", "v1"), ("test", "v2")):
        np.save(
            tmp_path / f"mp3d/{split}.npy",
            [[f"house/matterport_skybox_images/{view}_skybox0_sami.jpg"]],
        )
    for name in ("beside", "jsonl", "csv", "mp3d"):
        data = load(tmp_path / name)
        assert data.captions == [("a café, lit",)]
        assert np.abs(data.pixels[0].astype(int) - PICTURE).max() <= 1
        np.testing.assert_allclose(data.layouts[0], box_distances(64), atol=2e-3)
    assert load(tmp_path / "mp3d", split="test").layouts == {}


def test_all_bad_files_are_named_together_and_a_mended_one_is_read_again(folder):
    for name, content in (
        ("cut.png", (folder / "a.png").read_bytes()[:200]),
        ("square.png", PICTURE[:, :64]),
    ):
        put(put(folder / name, content).with_suffix(".txt"), "a room")
    put(folder / "mute.png", PICTURE), put(folder / "a.layout.npy", b"no map")
    with pytest.raises(PanFusionError, match="4 faults") as caught:
        load(folder)
    assert all(
        name in str(caught.value) for name in ("cut.png", "square.png", "mute.png", "a.layout.npy")
    )
    for name in ("cut.png", "square.png", "mute.png", "a.layout.npy"):
        (folder / name).unlink()
    before = load(folder).pixels[0].mean()
    put(folder / "a.png", PICTURE // 2)
    assert load(folder).pixels[0].mean() == pytest.approx(before / 2, abs=1)


@pytest.mark.slow
def test_a_blend_file_gives_a_panorama_and_the_exact_distances_of_its_room(tmp_path):
    build = """
import bpy, sys, sets
bpy.ops.wm.read_factory_settings(use_empty=True)
scene, room = bpy.context.scene, bpy.data.collections.new("Room")
scene.collection.children.link(room), room.objects.link(sets.shell()), sets.props()
sets.link("Lamp", bpy.data.lights.new("Lamp", "POINT")).location = (2, 0, 2)
sets.camera((0, 0, 1.5), (1, 2, 3))["prompt"] = "a box room"
sets.camera((0, 0, 1.5), (0, 0, 0))
scene.cycles.samples, scene.cycles.use_denoising = 8, False
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[1])
"""
    blend = put(tmp_path / "data/my room.blend", b"")
    blend.with_suffix(".txt").write_bytes("Gdańsk".encode("cp1250"))
    subprocess.run(
        [sys.executable, "-c", build, blend],
        cwd=ROOT / "tests/blender",
        check=True,
        capture_output=True,
    )
    script = (
        "import sys; from pathlib import Path; from panfusion.training.data import *; "
        "work = Path(sys.argv[2]); "
    )
    script += (
        "data = Panoramas.load(gather(Path(sys.argv[1]), 32, work, encoding='cp1250'), 32, work); "
    )
    script += "assert data.captions == [('a box room',), ('Gdańsk',)]"
    subprocess.run(
        [sys.executable, "-c", script, blend.parent, tmp_path / "work"], check=True, timeout=300
    )
    (picture, _), (layout, _) = (
        np.load(next(tmp_path.glob(f"work/{name}-*"))) for name in ("pictures", "layouts")
    )
    np.testing.assert_allclose(layout, box_distances(32, (-2, -3, -1.5), (3, 2, 1.3)), rtol=0.01)
    # The wall behind the lamp, along +X.
    assert picture[10:16, 28:36].mean() > 1.5 * picture[10:16, :4].mean()


@pytest.fixture
def base(hub):
    pipe = PanFusionPipeline.from_pretrained(
        hub.root / FAMILIES["sd2"].base.repo, default_height=128, default_steps=1
    )
    pipe.set_progress_bar_config(disable=True)
    return pipe


@pytest.mark.slow
def test_a_new_model_equals_its_base_and_its_controlnet_trains_with_all_else_frozen(
    base, folder, tmp_path
):
    def paint(**options):
        return base(
            "a room", generator=torch.manual_seed(0), output_type="latent", **options
        ).images

    want = paint()
    extend(base, Settings(), with_layouts=True)
    assert relative_error(paint(layout=box_distances(16), views=True), want) < 1e-5
    frozen = torch.nn.ModuleList([base.unet, base.vae, base.text_encoder, base.adapter])
    before = copy.deepcopy(frozen.state_dict())
    batches = Batches(base, load(folder, 128), tmp_path)
    train_part(
        batches, base.controlnet, LAYOUT, Budget(2, 1, 1e-3, muon=False), tmp_path / "layout.pt"
    )
    torch.testing.assert_close(frozen.state_dict(), before, rtol=0, atol=0)
    assert relative_error(paint(layout=box_distances(16)), want) > 1e-4


def test_cached_latents_and_layouts_turn_with_their_pictures(starter, folder, tmp_path):
    batches = Batches(starter, load(folder, 128), tmp_path)
    batch = batches.draw(np.random.default_rng(0), 6, Mix(0, 0.5))
    assert len(batch.layouts) == 3
    assert (starter.decode(batch.latents) - batch.images).abs().mean() < 0.06
    put(folder / "a.png", np.repeat((box_distances(64) * 40).astype(np.uint8)[..., None], 3, -1))
    (folder / "more/été.JPG").unlink()
    batch = Batches(starter, load(folder, 128), tmp_path).draw(np.random.default_rng(0), 6, LAYOUT)
    assert np.corrcoef(batch.images.ravel(), batch.layouts.ravel())[0, 1] > 0.98


def test_two_processes_give_the_gradients_of_one_and_the_model_runs_as_it_is(
    hub, folder, tmp_path, command
):
    """After one step, AdamW's first moment is a tenth of the gradient."""
    options = [
        "-m",
        "panfusion_backend",
        "train",
        "--base",
        hub.root / FAMILIES["sd2"].base.repo,
        "--data",
        folder,
    ]
    options += ["--width", "256", "--steps", "1", "--batch", "2", "--device", "cpu"]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        "29571",
    ]
    moments = []
    environment = os.environ | {"ACCELERATE_MIXED_PRECISION": "no", "GLOO_SOCKET_IFNAME": "lo"}
    for name, first, last in (("one", [], ["--no-gradient-checkpointing"]), ("two", launch, [])):
        places = ["--work", tmp_path / name, "-o", tmp_path / f"{name} model"]
        subprocess.run(
            [sys.executable, *first, *options, *places, *last],
            env=environment,
            check=True,
            timeout=400,
        )
        for stage in ("adapter", "layout"):
            state = torch.load(next(tmp_path.glob(f"{name}/paper/*/{stage}.pt")))["optimizer"][0][
                "state"
            ]
            moments.append(torch.cat([one["exp_avg"].ravel() for one in state.values()]))
    assert relative_error(moments[2], moments[0]) < 1e-3
    assert relative_error(moments[3], moments[1]) < 1e-2

    board = (
        EventAccumulator(str(next(tmp_path.glob("two/paper/*/tensorboard/layout")))).Reload().Tags()
    )
    assert ("loss" in board["scalars"], board["images"]) == (True, ["samples"])
    layout = folder / "a.layout.npy"
    output = tmp_path / "out.exr"
    command(
        "generate",
        "a room",
        "--model",
        tmp_path / "two model",
        "--layout",
        layout,
        "--steps",
        1,
        "-o",
        output,
    )
    assert (
        json.loads(read_exr(output.read_bytes())[1]["panfusion:settings"]).items()
        >= {"views": True, "layout": True}.items()
    )
    assert hub.fetched == []
    with pytest.raises(SystemExit, match="is not empty"):
        command("train", "--data", folder, "-o", tmp_path / "two model", "--work", tmp_path)
