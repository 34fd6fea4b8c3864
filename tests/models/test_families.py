"""Each Stable Diffusion family as the panorama branch, beside diffusers' own pipelines."""

import diffusers
import families
import numpy as np
import pytest
import torch
from families import ours, paint, stock
from safetensors.torch import load_file, save_file
from support import box_distances, relative_error

from panfusion import PanFusionPipeline, models
from panfusion.errors import PanFusionError
from panfusion.imaging.layout import inverse_depth
from panfusion.loaders.single_file import predicts_noise
from panfusion.models.catalogue import CATALOGUE, FAMILIES

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
each_family = pytest.mark.parametrize("family", FAMILIES)


@each_family
@pytest.mark.parametrize("negative", [None, "fog"])
def test_without_wrapping_it_is_diffusers_own_pipeline(repositories, family, negative):
    got = paint(ours(repositories, family), negative_prompt=negative, wrap=False)
    assert relative_error(got, paint(stock(repositories, family), negative_prompt=negative)) < 1e-4


@pytest.mark.parametrize(
    "solver", ["EulerAncestralDiscreteScheduler", "DPMSolverMultistepScheduler"]
)
def test_so_is_a_v_model_with_another_solver_from_an_image(repositories, solver):
    pipes = ours(repositories, "sd2"), stock(repositories, "sd2", "Img2ImgPipeline")
    for pipe in pipes:
        pipe.scheduler = getattr(diffusers, solver).from_config(
            pipe.scheduler.config, prediction_type="v_prediction"
        )
    image = torch.rand(1, 3, 128, 256, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():  # diffusers would draw from the VAE's distribution, and we take its mode
        latents = (
            pipes[1].vae.encode(image * 2 - 1).latent_dist.mode()
            * pipes[1].vae.config.scaling_factor
        )
    options = {"strength": 0.5, "num_inference_steps": 6}
    got = paint(pipes[0], image=image, wrap=False, **options)
    want = paint(pipes[1], image=latents, **options)
    assert relative_error(got, want) < 1e-4


@each_family
def test_a_room_steers_as_the_depth_controlnet_expects(hub, family):
    pipe = models.load(FAMILIES[family].base.repo, device="cpu").to(torch.float32)
    layout = box_distances(128)
    layout[40:50, 20:40] = np.inf
    hint = inverse_depth(layout, 128)
    assert (hint[layout == layout.min()].min(), hint[45, 30]) == (1, 0)
    theirs = getattr(diffusers, f"StableDiffusion{'XL' * (family == 'sdxl')}ControlNetPipeline")
    parts = {name: part for name, part in pipe.components.items() if part is not None}
    theirs = theirs(
        **parts, **{} if family == "sdxl" else {"safety_checker": None, "feature_extractor": None}
    )
    image = torch.from_numpy(hint).expand(1, 3, -1, -1)
    options = {"controlnet_conditioning_scale": 0.75, "control_guidance_end": 0.6}
    want = paint(theirs, image=image, num_inference_steps=5, **options)
    assert (
        relative_error(paint(pipe, layout=layout, wrap=False, num_inference_steps=5), want) < 1e-4
    )

    free = paint(pipe)
    weak, strong = (
        relative_error(paint(pipe, layout=layout, layout_strength=scale), free)
        for scale in (0.2, 1)
    )
    assert 1e-4 < weak < strong


@each_family
def test_a_lora_does_what_it_does_in_diffusers(repositories, family, tmp_path):
    families.write_lora(path := tmp_path / "style.safetensors", family)
    pipe = ours(repositories, family)
    theirs = stock(repositories, family)
    before = paint(pipe, wrap=False)
    text = pipe.prompt_encoder().embed(["a loft"]).tokens
    pipe.merge_lora(path, 0.5)
    theirs.load_lora_weights(load_file(path), adapter_name="style")
    theirs.set_adapters("style", 0.5)
    assert (
        relative_error(paint(pipe, wrap=False), paint(theirs))
        < 1e-4
        < relative_error(before, paint(theirs)) / 10
    )
    assert not torch.allclose(text, pipe.prompt_encoder().embed(["a loft"]).tokens)


def test_a_lora_of_another_family_is_refused_and_changes_nothing(repositories, tmp_path):
    pipe = ours(repositories, "sd2")
    before = paint(pipe)
    lora = CATALOGUE["sd15-360"].lora
    save_file(
        {"transformer.blocks.0.lora_A.weight": torch.ones(2, 4)}, tmp_path / "flux.safetensors"
    )
    for path in (repositories / lora.repo / lora.file, tmp_path / "flux.safetensors"):
        with pytest.raises(PanFusionError, match=f"{path.name} is not a LoRA for this model"):
            pipe.merge_lora(path)
    np.testing.assert_array_equal(paint(pipe), before)


@each_family
def test_one_safetensors_file_is_the_same_model(hub, family, tmp_path):
    pipe = ours(hub.root, family)
    state = families.single_file(pipe, family)
    stated = {"modelspec.prediction_type": "epsilon"}
    save_file(state, path := tmp_path / "my model.safetensors", stated if family == "sd2" else None)
    loaded = PanFusionPipeline.from_single_file(path, hub.root / FAMILIES[family].base.repo)
    assert relative_error(paint(loaded), paint(pipe)) < 1e-4
    assert paint(models.load(str(path), device="cpu", layout=False)).shape == (1, 128, 256, 3)
    assert hub.weights() == []

    del state["model.diffusion_model.middle_block.1.proj_in.bias"]
    save_file(state, path := tmp_path / "damaged.safetensors")
    with pytest.raises(PanFusionError, match=r"damaged\.safetensors is not a whole model.*lacks"):
        models.load(str(path), device="cpu")


def test_a_v_model_is_told_from_a_noise_model(starter):
    """The starter predicts v. Turning its output into the noise makes a model of the other kind."""
    # SD's signal at its last timestep
    text = starter.prompt_encoder().embed([""]).tokens
    kept = 0.0047

    def as_noise(_, inputs, output):
        output.sample = kept**0.5 * output.sample + (1 - kept) ** 0.5 * inputs[0]

    assert not predicts_noise(starter.unet, text)
    with starter.unet.register_forward_hook(as_noise):
        assert predicts_noise(starter.unet, text)


@each_family
def test_the_end_of_a_long_prompt_in_any_language_counts(repositories, family):
    pipe = ours(repositories, family)
    start = "日当たりの良いロフト 🌅 غرفة " * 5
    ends = ("red", "red", "blue")
    red, again, blue = (
        paint(pipe, start + end, negative_prompt="fog", num_inference_steps=1) for end in ends
    )
    assert relative_error(red, again) == 0
    assert relative_error(red, blue) > 1e-6
    assert np.isfinite(paint(pipe, "a loft", negative_prompt=start, num_inference_steps=1)).all()
