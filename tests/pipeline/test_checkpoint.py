import pickle
import re
import shutil
from argparse import Namespace
from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest
import torch
from families import full_size_checkpoint
from transformers import CLIPTextConfig, CLIPTextModel

from panfusion import PanFusionPipeline
from panfusion.errors import PanFusionError


@pytest.fixture
def state(standins):
    return torch.load(standins / "last.ckpt")["state_dict"]


@pytest.fixture
def load(standins, tmp_path):
    def load(state, base=standins / "base"):
        torch.save(
            {"state_dict": state, "optimizer_states": [{"step": torch.ones(1)}]},
            tmp_path / "edited.ckpt",
        )
        return PanFusionPipeline.from_single_file(tmp_path / "edited.ckpt", base=base)

    return load


def test_defaults_are_fp32_and_the_published_sampling(load, state):
    pipe = load(state)
    assert (pipe.dtype, pipe.config.default_steps, pipe.config.default_guidance) == (
        torch.float32,
        50,
        9,
    )
    assert type(pipe.scheduler).__name__ == "DDIMScheduler"
    assert (pipe.text_encoder, pipe.controlnet, pipe.adapter.config.view_size) == (None, None, 32)


@pytest.mark.slow
def test_both_lora_spellings_give_the_same_weights(load, state):
    respelt = {
        re.sub(r"(to_\w+)(\.0)?\.lora_layer", r"processor.\1_lora", key): value
        for key, value in state.items()
    }
    assert not any("lora_layer" in key for key in respelt)
    torch.testing.assert_close(
        load(respelt).adapter.state_dict(), load(state).adapter.state_dict(), rtol=0, atol=0
    )


@pytest.mark.slow
def test_the_text_encoder_comes_from_the_checkpoint(load, state, standins, starter, tmp_path):
    base = shutil.copytree(standins / "base", tmp_path / "base")
    config = CLIPTextConfig.from_dict(starter.text_encoder.config.to_dict())
    config.save_pretrained(base / "text_encoder")
    starter.tokenizer.save_pretrained(base / "tokenizer")
    encoder = CLIPTextModel(config).eval()
    ids = torch.arange(77)[None]
    stored = {
        f"text_encoder.text_model.{k.removeprefix('text_model.')}": v
        for k, v in encoder.state_dict().items()
    }
    pipe = load(state | stored | {"text_encoder.text_model.embeddings.position_ids": ids}, base)
    torch.testing.assert_close(pipe.text_encoder(ids)[0], encoder(ids)[0])
    assert pipe("a room", height=128, num_inference_steps=1, views=False).images[0].size == (
        256,
        128,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        (
            "mv_base_model.unet._orig_mod.conv_in.bias",
            None,
            r"lacks mv_base_model\.unet\.conv_in\.bias",
        ),
        (
            "mv_base_model.pano_unet._orig_mod.conv_in.bias",
            None,
            r"lacks mv_base_model\.pano_unet\.conv_in\.bias",
        ),
        (
            "mv_base_model.cp_blocks_mid.pe.freq_bands",
            None,
            r"lacks .*cp_blocks_mid\.pe\.freq_bands",
        ),
        (
            "mv_base_model.pers_cn.weight",
            torch.ones(1),
            r"unexpected mv_base_model\.pers_cn\.weight",
        ),
        (
            "vae._orig_mod.quant_conv.bias",
            torch.ones(3),
            r"shape is wrong for vae\.quant_conv\.bias",
        ),
        (
            "mv_base_model.pano_unet._orig_mod.conv_in.bias",
            torch.ones(32),
            r"do not share .*conv_in\.bias",
        ),
    ],
)
def test_a_wrong_weight_is_named(load, state, key, value, cause):
    with pytest.raises(PanFusionError, match=cause):
        load(
            {name: weight for name, weight in (state | {key: value}).items() if weight is not None}
        )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cut off"),
        (b"", "cut off"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
    ],
)
def test_a_file_that_is_no_checkpoint_is_named(standins, tmp_path, content, cause):
    (tmp_path / "last.ckpt").write_bytes(
        (standins / "last.ckpt").read_bytes()[:100_000] if content is None else content
    )
    with pytest.raises(PanFusionError, match=rf"last\.ckpt: it is {cause}"):
        PanFusionPipeline.from_single_file(tmp_path / "last.ckpt", base=standins / "base")


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_checkpoint_that_lightning_wrote_loads_and_runs_no_code(load, state, standins, tmp_path):
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self, options, folder, patience, score):
            super().__init__()
            self.save_hyperparameters()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch):
            self.log("loss", loss := (self.weight * batch).sum())
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.AdamW(self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2)]

        def on_save_checkpoint(self, checkpoint):
            checkpoint["state_dict"] = state | {"eval_metrics.FID.total": torch.ones(1)}
            checkpoint["extras"] = [self.hparams, defaultdict(list, a=[1]), Touch(tmp_path / "ran")]

    saver = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "last", monitor="loss")
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", logger=False, callbacks=[saver])
    trainer.fit(
        Model(Namespace(rank=4), tmp_path, timedelta(1), np.float64(2)),
        torch.utils.data.DataLoader([1.0]),
    )
    with pytest.raises(pickle.UnpicklingError):
        torch.load(tmp_path / "last.ckpt", weights_only=True)
    pipe = PanFusionPipeline.from_single_file(tmp_path / "last.ckpt", base=standins / "base")
    torch.testing.assert_close(
        pipe.adapter.state_dict(), load(state).adapter.state_dict(), rtol=0, atol=0
    )
    assert not (tmp_path / "ran").exists()


def test_every_key_and_shape_fits_at_sd2_size(tmp_path, monkeypatch):
    state = full_size_checkpoint(tmp_path, "meta")
    monkeypatch.setattr(torch, "load", lambda *_, **__: {"state_dict": state})
    torch.save({}, tmp_path / "last.ckpt")
    pipe = PanFusionPipeline.from_single_file(tmp_path / "last.ckpt", base=tmp_path)
    sizes = [
        sum(weight.numel() for weight in part.parameters())
        for part in (pipe.unet, pipe.vae, pipe.text_encoder)
    ]
    assert sizes == [865_910_724, 83_653_863, 340_387_840]  # those of SD 2
