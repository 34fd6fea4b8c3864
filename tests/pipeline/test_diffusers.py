"""What users of diffusers expect of any pipeline either works, as it does in diffusers' own, or
raises.
"""

import json

import families
import pytest
import torch
from accelerate.hooks import ModelHook, add_hook_to_module, remove_hook_from_module
from diffusers.callbacks import SDCFGCutoffCallback
from diffusers.models.attention_processor import AttnProcessor
from families import ours, paint, stock
from safetensors.torch import load_file
from standin import normal
from support import box_distances, relative_error

from panfusion.errors import PanFusionError

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
each_architecture = pytest.mark.parametrize("family", ["sd15", "sdxl"])


def both_branches(pipe, **options):
    embeds = {
        "prompt_embeds": normal("p", 2, 7, 48),
        "negative_prompt_embeds": normal("n", 1, 7, 48),
    }
    usual = {
        "height": 128,
        "num_inference_steps": 1,
        "output_type": "latent",
        "layout": box_distances(16),
    }
    return pipe(**embeds | usual | options, generator=torch.Generator().manual_seed(0)).images


def one_layer_lora(pipe):
    path = next(iter(pipe.adapter.config.lora_layers))
    inputs, outputs = pipe.adapter.config.lora_layers[path]
    return {
        f"unet.{path}.lora_A.weight": normal("a", 2, inputs),
        f"unet.{path}.lora_B.weight": normal("b", outputs, 2),
    }


def assert_same_change(pipe, theirs, before, **options):
    want = paint(theirs, **options)
    assert relative_error(paint(pipe, wrap=False, **options), want) < 1e-4
    assert relative_error(before, want) > 1e-3


@each_architecture
def test_freeu(repositories, family):
    pipe = ours(repositories, family)
    theirs = stock(repositories, family)
    before = paint(pipe, wrap=False)
    for one in (pipe, theirs):
        one.unet.enable_freeu(s1=0.5, s2=0.2, b1=1.5, b2=1.6)
    assert_same_change(pipe, theirs, before)
    pipe.disable_freeu()
    assert relative_error(paint(pipe, wrap=False), before) == 0


class Halved(AttnProcessor):
    def __init__(self, factor=0.5):
        self.factor = factor
        self.calls = 0

    def __call__(self, attn, hidden_states, encoder_hidden_states=None, attention_mask=None):
        self.calls += 1
        return self.factor * super().__call__(
            attn, hidden_states, encoder_hidden_states, attention_mask
        )


def test_an_attention_processor_runs_in_every_layer(repositories):
    pipe = ours(repositories, "sd15")
    theirs = stock(repositories, "sd15")
    before = paint(pipe, wrap=False)
    processors = [Halved(), Halved()]
    pipe.unet.set_attn_processor(processors[0])
    theirs.unet.set_attn_processor(processors[1])
    assert_same_change(pipe, theirs, before)
    assert processors[0].calls == processors[1].calls


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        lambda pipe: pipe.unet.set_attn_processor(AttnProcessor()),
        lambda pipe: pipe.enable_attention_slicing("max"),
        lambda pipe: pipe.unet.fuse_qkv_projections(),
    ],
    ids=["plain", "sliced", "fused"],
)
def test_other_ways_to_the_same_attention_keep_each_view_its_prompt_and_each_branch_its_lora(
    pipe, change
):
    want = both_branches(pipe)
    change(pipe)
    assert relative_error(both_branches(pipe), want) < 1e-4


@each_architecture
def test_a_lora_is_loaded_weighted_and_unloaded(repositories, family, tmp_path):
    families.write_lora(tmp_path / "style.safetensors", family)
    pipe = ours(repositories, family)
    theirs = stock(repositories, family)
    before = paint(pipe, wrap=False)
    pipe.load_lora_weights(tmp_path, weight_name="style.safetensors", adapter_name="style")
    theirs.load_lora_weights(load_file(tmp_path / "style.safetensors"), adapter_name="style")
    for one in (pipe, theirs):
        one.set_adapters("style", 0.5)
    assert_same_change(pipe, theirs, before)
    with pytest.raises(PanFusionError, match="unload_lora_weights first"):
        pipe.merge_lora(tmp_path / "style.safetensors")
    pipe.unload_lora_weights()
    assert relative_error(paint(pipe, wrap=False), before) < 1e-6


@pytest.mark.slow
def test_a_loaded_lora_acts_on_both_branches_as_a_fused_one_does(pipe):
    before = both_branches(pipe)
    pipe.load_lora_weights(one_layer_lora(pipe))
    loaded = both_branches(pipe)
    pipe.fuse_lora()
    pipe.unload_lora_weights()
    assert relative_error(both_branches(pipe), loaded) < 1e-4 < relative_error(before, loaded) / 10


@each_architecture
def test_encode_prompt_gives_what_diffusers_gives_and_what_a_call_uses(repositories, family):
    pipe = ours(repositories, family)
    given = {
        "device": "cpu",
        "num_images_per_prompt": 2,
        "do_classifier_free_guidance": True,
        "negative_prompt": "fog",
    }
    torch.testing.assert_close(
        pipe.encode_prompt("a loft", **given),
        stock(repositories, family).encode_prompt("a loft", **given),
    )
    pipe.register_to_config(prompt_template="360, {prompt}")
    names = (
        "prompt_embeds",
        "negative_prompt_embeds",
        "pooled_prompt_embeds",
        "negative_pooled_prompt_embeds",
    )
    embeds = dict(zip(names, pipe.encode_prompt("a loft"), strict=False))
    assert relative_error(paint(pipe, None, **embeds), paint(pipe, "a loft")) == 0
    assert pipe.encode_prompt("a loft", do_classifier_free_guidance=False)[1] is None


@each_architecture
def test_clip_skip(repositories, family):
    pipe = ours(repositories, family)
    theirs = stock(repositories, family)
    # diffusers still looks there, as in transformers 4.
    if not hasattr(theirs.text_encoder, "text_model"):
        vars(theirs.text_encoder)["text_model"] = theirs.text_encoder
    assert_same_change(pipe, theirs, paint(pipe, wrap=False), clip_skip=1)
    with pytest.raises(PanFusionError, match="clip_skip must be from 0 to"):
        paint(pipe, clip_skip=99)


@pytest.mark.slow
def test_a_callback_gets_the_tensors_that_it_names(pipe):
    seen = []

    def note(pipe, step, timestep, tensors):
        seen.append(list(tensors))

    for names in (None, ["denoised"]):
        both_branches(
            pipe, views=False, callback_on_step_end=note, callback_on_step_end_tensor_inputs=names
        )
    assert seen == [["latents", "denoised"], ["denoised"]]
    with pytest.raises(PanFusionError, match="prompt_embeds"):
        both_branches(pipe, callback_on_step_end=SDCFGCutoffCallback(0.5))


def test_hooks_that_the_branches_would_pass_by_are_refused(pipe):
    with pytest.raises(PanFusionError, match="use enable_sequential_cpu_offload"):
        pipe.enable_group_offload(torch.device("cpu"), offload_type="leaf_level")
    pipe.unet.enable_layerwise_casting(storage_dtype=torch.bfloat16, compute_dtype=torch.float32)
    with pytest.raises(PanFusionError, match="layerwise casting"):
        both_branches(pipe)


@pytest.mark.slow
def test_a_unet_whose_hooks_were_removed_again_runs_as_before(pipe):
    want = both_branches(pipe)
    for module in pipe.unet.modules():
        add_hook_to_module(module, ModelHook())
    remove_hook_from_module(pipe.unet, recurse=True)
    assert relative_error(both_branches(pipe), want) == 0


def test_a_saved_folder_names_the_adapter_as_every_release_has(pipe, tmp_path):
    pipe.save_pretrained(tmp_path)
    assert json.loads((tmp_path / "model_index.json").read_text())["adapter"] == [
        "panfusion.model.adapter",
        "PanFusionAdapter",
    ]


def test_fused_projections_do_not_lose_a_lora(pipe):
    pipe.load_lora_weights(one_layer_lora(pipe))
    want = both_branches(pipe, views=False)
    pipe.unet.fuse_qkv_projections()
    assert relative_error(both_branches(pipe, views=False), want) < 1e-4


def test_a_unet_that_was_compiled_in_place_is_refused(pipe):
    pipe.unet.compile()
    with pytest.raises(PanFusionError, match="enable_compile"):
        both_branches(pipe)


def test_a_prompt_and_its_embeddings_together_are_refused(pipe):
    with pytest.raises(PanFusionError, match="not both"):
        both_branches(pipe, prompt="a beach")
