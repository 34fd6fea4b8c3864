import re
import shutil

import pytest
import torch
from transformers import CLIPTextConfig, CLIPTextModel

from panfusion import PanFusionPipeline
from panfusion.errors import PanFusionError


@pytest.fixture
def state(standins):
    return torch.load(standins / "last.ckpt")["state_dict"]


@pytest.fixture
def load(standins, tmp_path):
    def load(state, base=standins / "base"):
        torch.save({"state_dict": state, "optimizer_states": [{"step": torch.ones(1)}]}, tmp_path / "edited.ckpt")
        return PanFusionPipeline.from_single_file(tmp_path / "edited.ckpt", base=base)

    return load


def test_defaults_are_fp32_and_the_published_sampling(load, state):
    pipe = load(state)
    assert (pipe.dtype, pipe.config.default_steps, pipe.config.default_guidance) == (torch.float32, 50, 9)
    assert type(pipe.scheduler).__name__ == "DDIMScheduler"
    assert (pipe.text_encoder, pipe.controlnet, pipe.adapter.config.view_size) == (None, None, 32)


def test_both_lora_spellings_give_the_same_weights(load, state):
    respelt = {re.sub(r"(to_\w+)(\.0)?\.lora_layer", r"processor.\1_lora", key): value for key, value in state.items()}
    assert not any("lora_layer" in key for key in respelt)
    torch.testing.assert_close(load(respelt).adapter.state_dict(), load(state).adapter.state_dict(), rtol=0, atol=0)


def test_the_text_encoder_comes_from_the_checkpoint(load, state, standins, starter, tmp_path):
    base = shutil.copytree(standins / "base", tmp_path / "base")
    config = CLIPTextConfig.from_dict(starter.text_encoder.config.to_dict())
    config.save_pretrained(base / "text_encoder")
    starter.tokenizer.save_pretrained(base / "tokenizer")
    encoder, ids = CLIPTextModel(config).eval(), torch.arange(77)[None]
    stored = {f"text_encoder.text_model.{k.removeprefix('text_model.')}": v for k, v in encoder.state_dict().items()}
    pipe = load(state | stored | {"text_encoder.text_model.embeddings.position_ids": ids}, base)
    torch.testing.assert_close(pipe.text_encoder(ids)[0], encoder(ids)[0])
    assert pipe("a room", height=128, num_inference_steps=1, views=False).images[0].size == (256, 128)


def test_a_missing_weight_is_named(load, state):
    del state["mv_base_model.unet._orig_mod.conv_in.bias"]
    with pytest.raises(PanFusionError, match=r"conv_in\.bias"):
        load(state)


def test_a_cut_off_file_is_named(standins, tmp_path):
    (tmp_path / "half.ckpt").write_bytes((standins / "last.ckpt").read_bytes()[:100_000])
    with pytest.raises(PanFusionError, match=r"half\.ckpt"):
        PanFusionPipeline.from_single_file(tmp_path / "half.ckpt", base=standins / "base")
