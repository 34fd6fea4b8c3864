"""Every case in reference/vectors.npz: what the authors' code returned on the stand-in weights."""

from pathlib import Path

import numpy as np
import pytest
import standin
import torch
from standin import normal
from support import relative_error

from panfusion import PanFusionPipeline
from panfusion.imaging import sphere
from panfusion.network.denoiser import Denoiser
from panfusion.network.projection import default_bands, spherical_encoding
from panfusion.network.rig import Rig, attention_bias

VECTORS = np.load(Path(standin.__file__).with_name("vectors.npz"))
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
    ),
    pytest.param(
        "mps",
        marks=pytest.mark.skipif(
            not torch.backends.mps.is_available(), reason="needs an Apple GPU"
        ),
    ),
]


@pytest.fixture(autouse=True)
def true_fp32():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False), torch.no_grad():
        yield


def check(key, got):
    assert relative_error(got.cpu() if torch.is_tensor(got) else got, VECTORS[key]) < 1e-4


def test_cameras_and_coordinates():
    check("cameras.yaw_pitch_deg", sphere.cameras())
    check("coords.views", sphere.view_coordinates(sphere.cameras(), 4))
    check("coords.pano", sphere.pano_coordinates(8, 16))


def test_attention_bias():
    for_pano, for_views = attention_bias(sphere.cameras(), 4, 8, 16)
    check("bias.pano_queries", for_pano)
    check("bias.view_queries", for_views)


@pytest.mark.parametrize("count", [80, 160, 320])
def test_bands(count):
    check(f"bands.{count}", default_bands(count))


@pytest.mark.parametrize("device", DEVICES)
def test_encoding(device):
    coordinates = torch.from_numpy(sphere.pano_coordinates(8, 16)).float().to(device)
    check("encoding.pano_80", spherical_encoding(coordinates, default_bands(80).to(device)))


@pytest.mark.slow
@pytest.mark.parametrize("training", [False, True], ids=["merged", "unmerged"])
@pytest.mark.parametrize("device", DEVICES)
def test_one_network_call(standins, device, training):
    pipe = PanFusionPipeline.from_single_file(standins / "last.ckpt", base=standins / "base").to(
        device
    )
    rig = Rig(sphere.cameras())
    noise = normal("step.noise", 1, 4, 64, 128).to(device)
    views = rig.sample(noise, 32)
    text = normal("step.prompt", 1, 77, 48).to(device)
    check("step.view_noise", views[:, 0])
    denoiser = Denoiser(pipe.unet, pipe.adapter, training=training)
    pano, views = denoiser(noise, views, rig, torch.tensor([501], device=device), text)
    check("step.pano_out", pano)
    check("step.views_out", views[::4])


@pytest.mark.slow
@pytest.mark.parametrize(("case", "checkpoint"), [("text", "last.ckpt"), ("layout", "layout.ckpt")])
@pytest.mark.parametrize("device", DEVICES)
def test_sampling(standins, device, case, checkpoint):
    pipe = PanFusionPipeline.from_single_file(standins / checkpoint, base=standins / "base").to(
        device
    )
    seen = {}
    images = pipe(
        latents=normal(f"{case}.noise", 1, 4, 64, 128),
        prompt_embeds=normal(f"{case}.prompt", 1, 77, 48),
        negative_prompt_embeds=normal(f"{case}.negative", 1, 77, 48),
        layout=standin.distance("room") if case == "layout" else None,
        num_inference_steps=3,
        callback_on_step_end=lambda pipe, step, timestep, tensors: seen.update(tensors),
    ).images
    check(f"{case}.pano_latents", seen["latents"])
    assert (
        np.abs(np.asarray(images[0])[::16].astype(int) - VECTORS[f"{case}.image_rows"]).max() <= 1
    )
