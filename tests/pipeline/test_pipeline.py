import json
import sys
from pathlib import Path

import numpy as np
import pytest
import standin
import torch
from diffusers import (
    AutoencoderKL,
    ControlNetModel,
    DDIMScheduler,
    DiffusionPipeline,
    DPMSolverMultistepScheduler,
    EulerAncestralDiscreteScheduler,
    UNet2DConditionModel,
)
from standin import normal
from support import box_distances, relative_error

from panfusion import PanFusionAdapter, PanFusionPipeline
from panfusion.errors import PanFusionError
from panfusion.imaging import sphere
from panfusion.network import rig
from panfusion.network.branch import Branch
from panfusion.network.denoiser import Denoiser
from panfusion.runtime import hardware

EMBEDS = {"prompt_embeds": normal("p", 1, 7, 48), "negative_prompt_embeds": normal("n", 1, 7, 48)}


def sample(pipe, **options):
    usual = {
        "height": 128,
        "num_inference_steps": 2,
        "output_type": "latent",
        "generator": torch.manual_seed(0),
    }
    return pipe(**(EMBEDS | usual | options)).images


@pytest.mark.slow
def test_saves_and_loads_as_safetensors(pipe, tmp_path):
    want = sample(pipe, layout=box_distances(32))
    pipe.save_pretrained(tmp_path)
    assert {file.suffix for file in tmp_path.rglob("*.*")} == {".json", ".safetensors"}
    assert isinstance(pipe, DiffusionPipeline)
    assert (
        relative_error(
            sample(PanFusionPipeline.from_pretrained(tmp_path), layout=box_distances(32)), want
        )
        < 1e-5
    )


@pytest.mark.slow
def test_sampling_leaves_the_models_as_they_were(pipe):
    models = torch.nn.ModuleList([pipe.unet, pipe.adapter, pipe.controlnet])
    before = {key: value.clone() for key, value in models.state_dict().items()}
    sample(pipe, layout=box_distances(32))
    torch.testing.assert_close(dict(models.state_dict()), before, rtol=0, atol=0)


def test_the_branches_share_every_weight_that_no_lora_changes(pipe):
    denoiser = Denoiser(pipe.unet, pipe.adapter)
    adapted = {f"{path}.weight" for path in pipe.adapter.config.lora_layers}
    for branch in (one.unet for one in denoiser.branches.values()):
        shared = {weight.data_ptr() for weight in pipe.unet.parameters()}
        own = {
            name for name, weight in branch.named_parameters() if weight.data_ptr() not in shared
        }
        assert own == adapted


@torch.no_grad()
def test_an_unwrapped_walk_is_the_stock_unet(pipe):
    x = normal("x", 2, 4, 16, 32)
    timestep = torch.tensor([10, 700])
    text = normal("t", 2, 7, 48)
    got = Branch(pipe.unet, wrap=False).walk(x, timestep, text).finish()
    assert relative_error(got, pipe.unet(x, timestep, text).sample) < 1e-5


def test_a_new_adapter_changes_nothing_and_the_panorama_branch_runs_alone(pipe):
    assert relative_error(sample(pipe, views=False), sample(pipe)) > 1e-2
    pipe.adapter = PanFusionAdapter.from_unet(pipe.unet, view_size=8)
    with_new_adapter = sample(pipe)
    pipe.adapter = None
    assert relative_error(with_new_adapter, sample(pipe)) < 1e-5


def test_the_views_share_the_panoramas_noise_unless_told_not_to(pipe):
    assert relative_error(sample(pipe, shared_noise=False), sample(pipe)) > 1e-3
    pipe.register_to_config(default_views=False)
    assert torch.equal(sample(pipe), sample(pipe, views=False, shared_noise=False))


@pytest.mark.slow
def test_geometry_is_computed_once_and_views_are_not_decoded(pipe, monkeypatch):
    computed = []
    decoded = []
    original = rig.attention_bias
    monkeypatch.setattr(
        rig, "attention_bias", lambda *args: computed.append(args) or original(*args)
    )
    pipe.vae.decoder.register_forward_pre_hook(lambda _, args: decoded.append(args[0].shape))
    sample(pipe, num_inference_steps=6)
    sample(pipe, output_type="np")
    assert len(computed) == 4 * 3  # rotations, resolutions
    assert decoded == [(1, 4, 16, 32 + 16)]


@pytest.mark.slow
def test_a_batch_gives_what_single_calls_give(pipe):
    prompts = normal("prompts", 2, 7, 48)
    noise = normal("noise", 4, 4, 16, 32)
    layout = box_distances(16)
    batch = sample(
        pipe, prompt_embeds=prompts, latents=noise, num_images_per_prompt=2, layout=layout
    )
    for index in (1, 2):
        single = sample(
            pipe, prompt_embeds=prompts[[index // 2]], latents=noise[[index]], layout=layout
        )
        assert relative_error(batch[[index]], single) < 1e-4


@pytest.mark.parametrize("solver", [DPMSolverMultistepScheduler, EulerAncestralDiscreteScheduler])
def test_other_solvers_see_a_frame_that_never_turns(pipe, solver, monkeypatch):
    """With a network that commutes with rolling, the result must be that of the solver on its own."""
    monkeypatch.setattr(
        Denoiser, "alone", lambda self, branch, pano, *_: pano.tanh().repeat(2, 1, 1, 1)
    )
    pipe.scheduler = solver.from_config(pipe.scheduler.config)
    noise = normal("noise", 1, 4, 16, 32)
    plain = solver.from_config(pipe.scheduler.config)
    generator = torch.Generator()
    got = sample(
        pipe, latents=noise, views=False, num_inference_steps=6, generator=generator.manual_seed(1)
    )
    plain.set_timesteps(6)
    want = noise * plain.init_noise_sigma
    generator = generator.manual_seed(1)
    for timestep in plain.timesteps:
        want = plain.step(
            plain.scale_model_input(want, timestep).tanh(), timestep, want, generator=generator
        )[0]
    assert relative_error(got, want) < 1e-5


def test_a_callback_can_change_the_latents_and_interrupt(pipe):
    def stop(pipe, step, timestep, tensors):
        pipe._interrupt = True
        return {"latents": torch.full_like(tensors["latents"], step + 5)}

    assert sample(pipe, callback_on_step_end=stop).unique().tolist() == [5]


@pytest.mark.slow
def test_bands_keep_every_bit_in_bf16(pipe, tmp_path):
    pipe.save_pretrained(tmp_path)
    loaded = PanFusionPipeline.from_pretrained(tmp_path, dtype=torch.bfloat16).to(torch.bfloat16)
    assert torch.equal(
        loaded.adapter.projections[3].band_bits.view(torch.float32), torch.linspace(1, 24, 24)
    )
    assert relative_error(sample(loaded), sample(pipe)) < 0.2


@pytest.mark.slow
def test_nan_is_an_error_and_never_a_black_picture(pipe):
    with pytest.raises(PanFusionError, match="NaN"):
        sample(pipe, prompt_embeds=torch.full((1, 7, 48), torch.nan), output_type="pil")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"width": 300}, "2:1"),
        ({"height": 100}, "multiple of 64"),
        ({"num_inference_steps": 0}, "at least 1"),
        ({"layout": np.ones((8, 8))}, "2:1"),
        ({"latents": torch.zeros(1, 4, 8, 8)}, "shape"),
        ({"prompt_embeds": None}, "give a prompt"),
        ({"negative_prompt_embeds": None}, "no text encoder"),
    ],
)
def test_bad_arguments_are_named(pipe, options, cause):
    with pytest.raises(ValueError, match=cause):
        sample(pipe, **options)


def test_a_layout_is_never_ignored(pipe):
    pipe.controlnet = None
    with pytest.raises(PanFusionError, match="no layout ControlNet"):
        sample(pipe, layout=box_distances(16))


class OneDevice(torch.overrides.TorchFunctionMode):
    """Fails where tensors of two devices meet, which the meta device lets pass in some operations."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        leaves = torch.utils._pytree.tree_leaves((args, kwargs))
        devices = {leaf.device.type for leaf in leaves if torch.is_tensor(leaf) and leaf.ndim}
        assert len(devices) < 2 or function.__name__ in (
            "to",
            "_has_compatible_shallow_copy_type",
        ), function
        return function(*args, **(kwargs or {}))


@pytest.mark.slow
def test_full_sd2_size_runs_on_the_meta_device():
    configs = json.loads(Path(standin.__file__).with_name("configs.json").read_text())
    with torch.device("meta"):
        unet = UNet2DConditionModel(**configs["sd2"]["unet"])
        vae = AutoencoderKL(**configs["sd2"]["vae"])
        parts = {
            "adapter": PanFusionAdapter.from_unet(unet),
            "controlnet": ControlNetModel.from_unet(unet),
        }
    pipe = PanFusionPipeline(vae, unet, DDIMScheduler(**configs["scheduler"]), **parts)
    assert pipe.adapter.config.projection_channels == [320, 640, 1280, 1280, 1280, 1280, 640]
    text = torch.zeros(1, 77, 1024)
    with OneDevice():
        images = sample(
            pipe,
            prompt_embeds=text,
            negative_prompt_embeds=text,
            layout=box_distances(64),
            height=None,
            output_type="pt",
        )
    assert (images.shape, images.device.type) == ((1, 3, 512, 1024), "meta")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_in_its_own_type_stays_near_the_cpu(pipe):
    want = sample(pipe, layout=box_distances(32))
    device = hardware.choose_device()
    assert device.type == "cuda"
    pipe.to(device, hardware.choose_dtype(device))
    got = sample(pipe, layout=box_distances(32))
    assert relative_error(got.cpu(), want) < 0.2
    assert torch.equal(got, sample(pipe, layout=box_distances(32)))


@pytest.mark.parametrize(
    ("capability", "dtype"), [((7, 5), torch.float32), ((8, 6), torch.bfloat16)]
)
def test_the_type_follows_the_gpu_and_is_never_fp16(monkeypatch, capability, dtype):
    monkeypatch.delenv("PANFUSION_FP32", raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert hardware.choose_dtype(torch.device("cuda")) == dtype


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/cpuinfo")
def test_the_type_follows_the_cpu_unless_fp32_is_asked_for(monkeypatch):
    monkeypatch.setenv("PANFUSION_FP32", "1")
    assert hardware.choose_dtype(torch.device("cpu")) == torch.float32
    monkeypatch.delenv("PANFUSION_FP32")
    native = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    assert hardware.choose_dtype(torch.device("cpu")) == (
        torch.bfloat16 if native else torch.float32
    )


def test_rolling_the_panorama_and_turning_the_cameras_agree():
    pano = torch.from_numpy(sphere.directions(128)).permute(2, 0, 1)[None]
    still = rig.Rig(sphere.cameras()).sample(pano, 8)
    turned = rig.Rig(sphere.cameras(1)).sample(pano.roll(64, -1), 8)
    assert (still - turned).abs().max() < 0.06
