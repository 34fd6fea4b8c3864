"""`panfusion explore` and the same as a job.

The files are read by other libraries than wrote them.
"""

import base64
import io
import json
import zipfile

import numpy as np
import places
import pytest
import torch
from panfusion_backend.tasks.requests import ExploreRequest
from places import panorama, psnr
from plyfile import PlyData
from support import encoded, npy_bytes, read_exr

from panfusion.formats.export import encode_exr
from panfusion.imaging.color import to_linear, to_srgb8
from panfusion.imaging.warp import View
from panfusion.models import catalogue, store

STARTER = ("--model", "starter", "--seed", 1)
SHORT = (*STARTER, "--step-count", 1, "--directions", 90)
NAMES = ["scene.glb", "texture.exr", "sky.exr", "gaussians.ply"]


@pytest.mark.slow
def test_the_command_writes_steps_and_gaussians_that_show_the_room(command, files, tmp_path):
    out = tmp_path / "été" / "scene"
    assert (
        "9 positions"
        in command(
            "explore", files[0], "--layout", files[1], "--no-furniture", *STARTER, "-o", out
        ).out
    )
    scene = json.loads((out / "scene.json").read_text())
    assert scene["files"] == [f"step_0{index}.exr" for index in range(9)] + NAMES
    assert {file.name for file in out.iterdir()} == {*scene["files"], "scene.json"}
    assert scene["header"].items() >= {"prompt": "a room", "licence": "Mine + Apache 2.0"}.items()
    for name, position in zip(scene["files"], scene["positions"], strict=False):
        radiance, header = read_exr((out / name).read_bytes())
        assert psnr(radiance, panorama(position)) > 25
        assert radiance.max() == pytest.approx(places.BRIGHT, rel=0.02)
        assert json.loads(header["panfusion:position"]) == position
    np.testing.assert_allclose(
        read_exr((out / "sky.exr").read_bytes())[0][64, 62:83], [places.SKY] * 21, atol=0.01
    )

    assert 'licence "Mine + Apache 2.0"' in PlyData.read(out / "gaussians.ply").comments
    vertices = PlyData.read(out / "gaussians.ply")["vertex"].data
    names = [
        "x",
        "y",
        "z",
        "nx",
        "ny",
        "nz",
        "f_dc_0",
        "f_dc_1",
        "f_dc_2",
        *(f"f_rest_{n}" for n in range(45)),
    ]
    names += ["opacity", "scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]
    assert vertices.dtype == np.dtype([(name, "<f4") for name in names])
    seen = to_linear(places.splat(vertices, (0.5, 0, 0), 64).clip(0, 1))
    view = View(0, 0, 90, 64, 64)
    truth = view.take(panorama((0, -0.5, 0)))
    assert psnr(seen, truth) > max(22, psnr(view.take(panorama()), truth) + 8)


@pytest.mark.slow
def test_the_model_paints_the_holes_and_nothing_else(command, files, tmp_path):
    steps = []
    for seed in (1, 1, 2):
        command(
            "explore",
            files[0],
            "--layout",
            files[1],
            "--no-furniture",
            *SHORT,
            "--seed",
            seed,
            "-o",
            tmp_path / "out",
        )
        steps.append(read_exr((tmp_path / "out/step_01.exr").read_bytes())[0])
    assert np.array_equal(steps[0], steps[1])
    assert 0.001 < (steps[0] != steps[2]).any(-1).mean() < 0.03


@pytest.mark.slow
def test_a_second_run_replaces_the_first_and_never_another_file(command, files, tmp_path):
    out = tmp_path / "out"
    given = ("--layout", files[1], "--no-furniture", *SHORT)
    command("explore", files[0], *given, "-o", out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match=r"step_01\.exr, which is an input"):
        command("explore", out / "step_01.exr", *given, "-o", out)
    with pytest.raises(SystemExit, match="no device"):
        command("explore", files[0], *given, "--device", "nothing", "-o", out)
    assert len(list(out.iterdir())) == 8
    command("explore", files[0], *given, "--outputs", "gaussians", "-o", out)
    assert {file.name for file in out.iterdir()} == {"notes.txt", "scene.json", "gaussians.ply"}
    (out / "scene.glb").write_text("mine")
    with pytest.raises(SystemExit, match=r"scene\.glb, which no exploration made"):
        command("explore", files[0], *given, "-o", out)


@pytest.fixture
def explore(command, files, tmp_path):
    options = ("--layout", files[1], "--no-furniture", *STARTER, "--step-count", 0, "--size", 64)
    return lambda: command("explore", files[0], *options, "-o", tmp_path / "out")


def contents(folder):
    return sorted(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_file_that_was_changed_since_is_the_users(explore, tmp_path):
    explore()
    for name in ("scene.json", "scene.glb", "step_00.exr"):
        ours = (path := tmp_path / "out" / name).read_bytes()
        path.write_bytes(ours.replace(b"a room", b"a hall"))
        before = contents(tmp_path / "out")
        with pytest.raises(SystemExit, match=f"{name}, which has been changed"):
            explore()
        assert contents(tmp_path / "out") == before
        path.write_bytes(ours)
    path.chmod(0o600)
    explore()
    assert path.stat().st_mode & 0o777 == 0o600


def test_another_programs_scene_json_gives_no_right_to_its_files(explore, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/scene.json").write_text('{"format": 1, "files": ["scene.glb"]}')
    (tmp_path / "out/scene.glb").write_text("mine")
    with pytest.raises(SystemExit, match="which no exploration made"):
        explore()
    assert (tmp_path / "out/scene.glb").read_text() == "mine"


def test_an_exploration_from_0_3_is_set_aside(explore, tmp_path):
    explore()
    about = json.loads((index := tmp_path / "out/scene.json").read_text())
    index.write_text(
        json.dumps(
            {key: about[key] for key in ("format", "positions", "files", "header")}, indent=1
        )
    )
    before = contents(tmp_path / "out")
    explore()
    assert [contents(folder) for folder in tmp_path.glob("out/earlier-*")] == [before]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--no-download"], "needs distances: give a layout .* 'depth-anything'"),
        (["--no-furniture"], "give a layout"),
        (["--step-length", "0"], "step_length"),
        (["--step-count", "30"], "96 steps in all"),
        (["--directions", "nan"], "finite"),
        (["--size", "16384"], "size: .* less than or equal to 8192"),
    ],
)
def test_what_is_missing_or_wrong_is_named(command, files, tmp_path, options, cause):
    with pytest.raises(SystemExit, match=cause):
        command("explore", files[0], *options, "-o", tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.slow
def test_a_jpeg_gets_its_range_and_the_lack_of_a_depth_model_is_told(command, files, tmp_path):
    (photo := tmp_path / "photo.jpg").write_bytes(encoded(to_srgb8(panorama()), "JPEG", quality=95))
    said = command(
        "explore", photo, "--layout", files[1], "--no-download", *SHORT, "-o", tmp_path / "out"
    )
    assert "lies flat" in said.err
    assert read_exr((tmp_path / "out/step_01.exr").read_bytes())[0].max() > 2


@pytest.mark.slow
def test_the_depth_model_runs_through_transformers(command, files, tmp_path, monkeypatch):
    """With random weights, so all that it can know is the floor."""
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path / "home"))
    small = {
        "hidden_size": 16,
        "num_hidden_layers": 4,
        "num_attention_heads": 1,
        "image_size": 518,
        "patch_size": 14,
    }
    backbone = Dinov2Config(**small, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
    sizes = {
        "reassemble_hidden_size": 16,
        "neck_hidden_sizes": [4] * 4,
        "fusion_hidden_size": 4,
        "head_hidden_size": 4,
    }
    torch.manual_seed(0)
    DepthAnythingForDepthEstimation(
        DepthAnythingConfig(backbone_config=backbone, **sizes)
    ).save_pretrained(tmp_path / "d")
    store.save(
        store.Installed(model=catalogue.CATALOGUE["depth-anything"], path=tmp_path / "d"),
        store.folder_of("depth-anything"),
    )
    strict = catalogue.CATALOGUE["depth-anything"].model_copy(update={"licence": "Research only"})
    monkeypatch.setitem(catalogue.CATALOGUE, "depth-anything", strict)
    for options, source in (
        (["--layout", files[1]], "layout+depth-anything"),
        (["--camera-height", 2], "depth-anything"),
    ):
        command(
            "explore", files[0], *options, *SHORT, "--outputs", "gaussians", "-o", tmp_path / "out"
        )
        assert (
            json.loads(json.loads((tmp_path / "out/scene.json").read_text())["header"]["settings"])[
                "depth"
            ]
            == source
        )
    vertices = PlyData.read(tmp_path / "out/gaussians.ply")["vertex"].data
    assert json.loads((tmp_path / "out/scene.json").read_text())["header"]["licence"].endswith(
        " + Research only"
    )
    below = vertices["y"][
        (vertices["y"] > np.hypot(vertices["x"], vertices["z"]) / 2) & (vertices["y"] < 50)
    ]
    assert np.median(below) == pytest.approx(2, rel=0.15)


def test_a_job_gives_the_same_as_a_zip(server, files):
    image, layout = (base64.b64encode(file.read_bytes()).decode() for file in files)
    job = server.ended(
        server.submit(task="explore", image=image, layout=layout, furniture=False, directions=[0])
    )
    assert (job["state"], job["format"], job["progress"]) == ("done", "zip", 1)
    answer = server.http.get(f"jobs/{job['id']}/result")
    archive = zipfile.ZipFile(io.BytesIO(answer.content))
    assert answer.headers["content-type"] == "application/zip"
    assert archive.namelist() == ["step_00.exr", "step_01.exr", "step_02.exr", *NAMES, "scene.json"]
    assert psnr(read_exr(archive.read("step_02.exr"))[0], panorama((0.5, 0, 0))) > 25
    for request, cause in (
        ({"step_count": 1}, "only for the task"),
        ({"format": "zip"}, "format: Input should be 'exr', "),
    ):
        assert (
            cause in server.http.post("jobs", json={"prompt": "a beach"} | request).json()["detail"]
        )


@pytest.mark.slow
@pytest.mark.parametrize(("size", "layout"), [(70, 8), (1062, 300)])
def test_any_size_of_panorama_and_of_layout_works(runner, size, layout):
    given = {
        "image": encode_exr(panorama(), {}),
        "layout": npy_bytes(places.distances(layout)),
        "size": size,
    }
    result = runner.run(ExploreRequest(furniture=False, step_count=1, directions=[45], **given))
    step = read_exr(dict(result.files())["step_01.exr"])[0]
    truth = panorama(result.sights[1].eye, size // 2)
    assert psnr(step, truth) > psnr(panorama(height=size // 2), truth) + 4


def test_a_failed_download_of_the_depth_model_names_its_cause(hub, command, files, tmp_path):
    hub.refuse = "/"
    with pytest.raises(
        SystemExit, match=r"exploring needs distances.*cannot download depth-anything"
    ):
        command("explore", files[0], "-o", tmp_path / "out")
