"""`panfusion models`, the default model, and downloads from a stand-in hub."""

import json
import shutil
from pathlib import Path

import families
import huggingface_hub
import numpy as np
import pytest
import torch
from hub import COMMITS
from safetensors.torch import load_file, save_file
from support import box_distances, npy_bytes, read_exr

from panfusion import STARTER, PanFusionPipeline, models
from panfusion.errors import PanFusionError
from panfusion.models import choice, store
from panfusion.models import hub as downloads
from panfusion.models.catalogue import CATALOGUE, FAMILIES, Source
from panfusion.runtime import hardware
from panfusion.runtime.monitor import Monitor

GPU = choice.Machine("cuda", "a GPU", 24 * 2**30, 2)
SD15 = FAMILIES["sd15"].base.repo


@pytest.fixture
def listed(command):
    return lambda: {one["name"]: one for one in json.loads(command("models", "list", "--json").out)}


@pytest.fixture
def generate(command, tmp_path, monkeypatch):
    """Generates at a small size, and gives the header and what was said."""
    monkeypatch.setattr(PanFusionPipeline, "native_height", 128)

    def run(*options):
        said = command(
            "generate", "a loft", "--steps", 2, "--size", 64, "-o", tmp_path / "out.exr", *options
        ).err
        header = read_exr((tmp_path / "out.exr").read_bytes())[1]
        return {key.removeprefix("panfusion:"): value for key, value in header.items()}, said

    return run


def cached_weights(tmp_path):
    return [
        path for path in (tmp_path / "cache").glob("*/blobs/*") if path.stat().st_size > 100_000
    ]


@pytest.mark.parametrize(
    ("name", "weights", "start", "scheduler", "width"),
    [
        ("diffusion360", 4, "<360panorama>, {prompt}", "EulerAncestralDiscreteScheduler", 1024),
        ("sd15-360", 5, "{prompt}, qxj", "DPMSolverMultistepScheduler", 1024),
        ("sdxl-360", 5, "equirectangular 360 view, {prompt}", "EulerDiscreteScheduler", 2048),
    ],
)
def test_from_the_catalogue_to_a_room_and_away_again(
    hub, command, listed, request, tmp_path, name, weights, start, scheduler, width
):
    assert (
        listed()[name].items()
        >= {"installed": False, "gigabytes": CATALOGUE[name].gigabytes}.items()
    )
    assert str(CATALOGUE[name]) in command("models", "download", name).err
    assert len(hub.weights()) == weights
    assert all(b"never wanted" not in (hub.root / file).read_bytes() for file in hub.weights())
    assert all(".fp16." in file for file in hub.weights() if file.startswith(SD15))
    assert COMMITS[0][0] not in {commit for _, commit, *_ in hub.fetched}

    hub.refuse = "/"  # all that follows works without the hub
    pipe = models.load(name, device="cpu")
    assert pipe.config.prompt_template.startswith(start)
    assert (type(pipe.scheduler).__name__, 2 * pipe.native_height) == (scheduler, width)
    (tmp_path / "room.npy").write_bytes(npy_bytes(box_distances(32)))
    header, _ = request.getfixturevalue("generate")(
        "--layout", tmp_path / "room.npy", "--model", name
    )
    terms = [CATALOGUE[one].licence for one in (name, FAMILIES[CATALOGUE[name].family].depth)]
    assert (header["model"], header["licence"].split(" + ")) == (name, list(dict.fromkeys(terms)))
    assert json.loads(header["settings"])["layout"]

    command("models", "remove", name, FAMILIES[CATALOGUE[name].family].depth)
    assert not listed()[name]["installed"]
    assert cached_weights(tmp_path) == []


def test_a_result_has_the_licences_of_its_loras(hub, generate, tmp_path):
    families.write_lora(silent := tmp_path / "silent.safetensors", "sd15")
    save_file(
        load_file(silent),
        stated := tmp_path / "stated.safetensors",
        {"modelspec.license": "CC BY-NC 4.0"},
    )
    header, _ = generate("--model", "sd15-360", "--lora", stated, "--lora", silent)
    assert header["licence"] == "CreativeML Open RAIL-M + CC BY-NC 4.0 + not stated"


def test_trigger_words_go_around_the_prompt_and_braces_stay_text(hub):
    pipe = models.load("diffusion360", device="cpu", layout=False)
    options = {
        "width": 256,
        "num_inference_steps": 1,
        "output_type": "latent",
        "latents": torch.ones(1, 4, 16, 32),
    }
    got = pipe("a {loft}", generator=torch.manual_seed(0), **options).images
    template = pipe.config.prompt_template
    pipe.register_to_config(prompt_template="{prompt}")
    assert torch.equal(
        got,
        pipe(template.replace("{prompt}", "a {loft}"), generator=torch.manual_seed(0), **options)[
            0
        ],
    )


def test_a_cpu_machine_uses_the_starter_and_says_how_to_get_more(hub, generate):
    header, said = generate("--device", "cpu")
    assert (header["model"], header["licence"], hub.fetched) == ("starter", "Apache 2.0", [])
    assert "panfusion models" in said


def test_a_gpu_machine_downloads_the_recommended_model_or_fails_aloud(
    hub, generate, monkeypatch, tmp_path
):
    monkeypatch.setattr(hardware, "describe", lambda _: GPU)
    with pytest.raises(SystemExit, match=r"needs Diffusion360 \(5.2 GB"):
        generate("--no-download")
    hub.refuse = "unet/diffusion_pytorch_model"
    with pytest.raises(
        SystemExit, match=r"cannot download archerfmy0831/.*403.*the model 'starter'"
    ):
        generate()
    assert not (tmp_path / "out.exr").exists()
    hub.refuse = ""
    header, said = generate()
    assert header["model"] == "diffusion360"
    assert "Downloading Diffusion360 (5.2 GB; licence: Apache 2.0" in said


def test_the_default_is_the_best_installed_model_that_fits(hub, command, monkeypatch):
    command("models", "download", "sd15-360", "sdxl-360", FAMILIES["sd2"].base.repo)
    memory = choice.psutil.virtual_memory()
    for gigabytes, best in ((64, "sdxl-360"), (16, "sd15-360"), (8, "starter")):
        monkeypatch.setattr(
            choice.psutil,
            "virtual_memory",
            lambda size=gigabytes: memory._replace(total=size * 1e9),
        )
        assert choice.default(choice.Machine()).model.name == best
    assert (
        choice.describe_fit(CATALOGUE["sdxl-360"], choice.Machine())
        == "no, it needs 23 GB of memory"
    )
    with pytest.raises(PanFusionError, match=r"sdxl-360 needs \d+ GB of memory"):
        models.load("sdxl-360", device="cpu")


def test_a_dropped_connection_resumes_and_finished_files_are_kept(hub, command):
    hub.drop_once = True
    hub.refuse = "controlnet"
    with pytest.raises(SystemExit, match="cannot download thibaud"):
        command("models", "download", "diffusion360")
    assert any(span for *_, span in hub.fetched)
    hub.fetched = []
    hub.refuse = ""
    command("models", "download", "diffusion360")
    assert [file.partition("/")[0] for file in hub.weights()] == ["thibaud"]


def test_a_download_reports_its_progress_as_json(hub, command):
    *reports, last = command("models", "download", "depth-sd15", "--json").out.splitlines()
    assert json.loads(reports[-1]) == {
        "stage": "Downloading the depth ControlNet for SD 1.5",
        "fraction": 1,
    }
    assert last == "depth-sd15 is installed"


def test_the_disk_is_checked_before_any_weights_are_fetched(hub, command, tmp_path):
    hub.inflate = shutil.disk_usage(tmp_path).free
    with pytest.raises(SystemExit, match=r"takes [\d.]+ GB, and the disk of .* GB free"):
        command("models", "download", "diffusion360")
    assert hub.weights() == []


def test_offline_mode_is_kept_and_named(hub, command, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SystemExit, match=r"(?i)offline.*the model 'starter'"):
        command("models", "download", "sdxl-360")
    assert hub.fetched == []


def test_removing_spares_what_others_use_or_had_downloaded(hub, command, tmp_path):
    name = "vae/diffusion_pytorch_model.fp16.safetensors"
    revision = FAMILIES["sd15"].base.revision
    theirs = Path(huggingface_hub.hf_hub_download(SD15, name, revision=revision))
    command("models", "download", "sd15-360")
    command("models", "import", "sd15-360", "--name", "mine")
    command("models", "remove", "sd15-360", "depth-sd15")
    assert models.load("mine", device="cpu", layout=False).config.prompt_template == "{prompt}, qxj"
    command("models", "remove", "mine")
    assert [path for path in (tmp_path / "cache").rglob("*.safetensors") if path.exists()] == [
        theirs
    ]


def test_an_import_keeps_its_settings_and_loras_and_leaves_the_source(
    hub, command, generate, listed, tmp_path, monkeypatch
):
    source = shutil.copytree(hub.root / SD15, tmp_path / "Mon modèle")
    families.write_lora(lora := tmp_path / "style.safetensors", "sd15")
    options = [
        "--trigger",
        "pano360",
        "--width",
        1536,
        "--scheduler",
        "euler",
        "--prediction-type",
        "v_prediction",
    ]
    command("models", "import", source, "--lora", f"{lora}:0.5", *options)
    with pytest.raises(SystemExit, match="already a model named mon-modèle"):
        command("models", "import", source)
    lora.unlink()
    monkeypatch.setenv("PANFUSION_HOME", str(shutil.move(tmp_path / "home", tmp_path / "moved")))
    assert listed()["mon-modèle"].items() >= {"default": True, "licence": "openrail++"}.items()
    pipe, plain = (models.load(name, device="cpu", layout=False) for name in (None, str(source)))
    assert (pipe.config.prompt_template, pipe.config.default_height) == ("pano360, {prompt}", 768)
    assert pipe.scheduler.config.prediction_type == "v_prediction"
    assert not torch.equal(
        *(
            one.unet.mid_block.attentions[0].transformer_blocks[0].attn1.to_q.weight
            for one in (pipe, plain)
        )
    )
    assert generate()[0]["model"] == "mon-modèle"
    command("models", "remove", "mon-modèle")
    assert (source / "model_index.json").exists()


def test_the_authors_checkpoint_is_converted_once(hub, command, standins, tmp_path):
    checkpoint = shutil.copy(standins / "last.ckpt", tmp_path)
    want = PanFusionPipeline.from_single_file(checkpoint, standins / "base")
    command("models", "import", checkpoint, "--base", standins / "base")
    Path(checkpoint).unlink()
    installed = store.installed()["panfusion"]
    assert "non-commercial" in installed.model.licence
    assert sorted(file.parent.name for file in installed.path.rglob("*.safetensors")) == [
        "adapter",
        "unet",
        "vae",
    ]
    got = PanFusionPipeline.from_pretrained(installed.path)
    for name in ("unet", "adapter", "vae"):
        torch.testing.assert_close(
            getattr(got, name).state_dict(), getattr(want, name).state_dict(), rtol=0, atol=0
        )
    assert models.load("panfusion", device="cpu", layout=False).config.default_steps == 50


def test_a_model_with_an_adapter_loads_by_its_hub_id(hub, generate):
    shutil.copytree(STARTER, hub.root / "studio/lofts", dirs_exist_ok=True)
    header, _ = generate("--model", "studio/lofts", "--views")
    assert (header["model"], json.loads(header["settings"])["views"]) == ("studio/lofts", True)
    assert choice.default(choice.Machine()).model.name == "starter"


def test_a_cut_off_file_in_a_folder_is_named(hub, tmp_path):
    folder = shutil.copytree(STARTER, tmp_path / "copy")
    (weights := folder / "unet/diffusion_pytorch_model.safetensors").write_bytes(
        weights.read_bytes()[:50_000]
    )
    with pytest.raises(
        PanFusionError, match=r"unet.diffusion_pytorch_model\.safetensors: it is cut off"
    ):
        models.load(str(folder))


@pytest.mark.slow
def test_a_real_download_fetches_one_copy_of_the_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    try:
        plan = downloads.plan(Source(repo="sentence-transformers/all-MiniLM-L6-v2"))
    except PanFusionError as error:
        pytest.skip(f"the hub is out of reach: {error}")
    assert [file.name for file in downloads.download([plan], "MiniLM", Monitor())] == [
        "model.safetensors"
    ]
    assert np.isclose((plan.path / "model.safetensors").stat().st_size, 91e6, rtol=0.01)
