"""Offloading, and trying again."""

import weakref
from itertools import chain
from operator import attrgetter

import accelerate.hooks
import numpy as np
import pytest
import standin
import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from panfusion_backend.tasks.requests import GenerateRequest
from panfusion_backend.tasks.runner import Runner
from support import box_distances, relative_error
from transformers import CLIPTextConfig, CLIPTextModel

from panfusion import STARTER, PanFusionAdapter, PanFusionPipeline
from panfusion.errors import BlankResultError, PanFusionError
from panfusion.models import loading
from panfusion.models.placing import choose_offload, memory_needs, place
from panfusion.models.store import ModelSpec
from panfusion.network import rig

pytestmark = pytest.mark.slow

CARD = 7.3e9  # what an 8 GiB card has free beside its driver and a desktop
DEVICES = [
    "cpu",
    pytest.param(
        "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
    ),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["enable_model_cpu_offload", "enable_sequential_cpu_offload"])
def test_offloading_gives_the_same_latents(method, device):
    pipe = PanFusionPipeline.from_pretrained(STARTER)

    def paint():
        options = {
            "layout": box_distances(32),
            "num_inference_steps": 3,
            "output_type": "latent",
            "views": True,
        }
        return pipe("a loft", generator=torch.Generator().manual_seed(0), **options).images.cpu()

    want = paint()
    getattr(pipe, method)(device=device)
    assert relative_error(paint(), want) < (1e-4 if device == "cpu" else 1e-2)
    assert all(weight.is_cpu for weight in chain(pipe.unet.parameters(), pipe.adapter.parameters()))


def test_decoding_in_tiles_gives_the_same_picture(starter):
    latents = starter("a loft", num_inference_steps=3, output_type="latent").images.repeat(
        1, 1, 5, 5
    )
    pipe = PanFusionPipeline.from_pretrained(STARTER)
    pipe.enable_model_cpu_offload(device="cpu")
    assert (pipe.decode(latents) - starter.decode(latents)).abs().mean() < 0.002


class Ledger(torch.overrides.TorchFunctionMode):
    """Counts the bytes of live meta tensors, with attention taken as the fused kernel that a GPU
    runs.
    """

    def __init__(self, resident):
        self.live = set()
        self.size = resident
        self.peak = 0
        self.is_open = True

    def watch_offloading(self, monkeypatch):
        """accelerate leaves a meta tensor in the place of a weight that it takes off the card.

        Those do not count.
        """
        move = accelerate.hooks.set_module_tensor_to_device

        def watched(module, name, device, value=None, **options):
            if value is not None or device != "meta":
                return move(module, name, device, value, **options)
            self.is_open = False
            move(module, name, device, torch.empty_like(attrgetter(name)(module), device="meta"))
            self.is_open = True
            return None

        monkeypatch.setattr(accelerate.hooks, "set_module_tensor_to_device", watched)

    def release(self, key, size):
        self.live.remove(key)
        self.size -= size

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is F.scaled_dot_product_attention:
            result = torch.empty_like(args[0] if args else kwargs["query"])
        else:
            result = function(*args, **(kwargs or {}))
        inputs = {id(one.untyped_storage()) for one in args if torch.is_tensor(one)}
        if (
            self.is_open
            and torch.is_tensor(result)
            and result.is_meta
            and id(storage := result.untyped_storage()) not in inputs | self.live
        ):
            self.live.add(id(storage))
            self.size += storage.nbytes()
            self.peak = max(self.peak, self.size)
            weakref.finalize(storage, self.release, id(storage), storage.nbytes())
        return result


@pytest.mark.parametrize(
    ("dtype", "offload"), [(torch.bfloat16, "model"), (torch.float32, "layer")]
)
def test_both_branches_at_sd2_size_fit_an_8_gb_card(dtype, offload, monkeypatch):
    """The meta device plays the card.

    The weights are never written to, so they take no real memory.
    """
    with torch.device("meta"):
        unet = UNet2DConditionModel(**standin.CONFIGS["sd2"]["unet"])
        vae = AutoencoderKL(**standin.CONFIGS["sd2"]["vae"])
        text = CLIPTextConfig(
            hidden_size=1024, intermediate_size=4096, num_hidden_layers=23, num_attention_heads=16
        )
        parts = {
            "adapter": PanFusionAdapter.from_unet(unet),
            "controlnet": ControlNetModel.from_unet(unet),
        }
        parts |= {"unet": unet, "text_encoder": CLIPTextModel(text)}
    parts = {name: part.to(dtype) for name, part in parts.items()} | {"vae": vae}
    pipe = PanFusionPipeline(scheduler=DDIMScheduler(**standin.CONFIGS["scheduler"]), **parts)
    assert (choose_offload(pipe, CARD), choose_offload(pipe, 24e9)) == (offload, "none")

    for part in parts.values():
        part.to_empty(device="cpu")
    place(pipe, torch.device("meta"), offload)
    monkeypatch.setattr(
        rig, "attention_bias", lambda c, n, h, w: [torch.empty(len(c) * n * n * h * w)] * 2
    )
    embeds = torch.empty(1, 77, 1024)
    with Ledger(0) as ledger:
        ledger.watch_offloading(monkeypatch)
        options = {"layout": box_distances(64), "num_inference_steps": 4, "output_type": "pt"}
        pipe(prompt_embeds=embeds, negative_prompt_embeds=embeds, **options)
    assert ledger.peak < 0.9 * CARD
    assert ledger.peak == pytest.approx(memory_needs(pipe)[offload], rel=0.15)


@pytest.fixture
def faulty():
    """A runner whose UNet first does `fault(pipeline, output)`."""

    def make(fault):
        runner = Runner(ModelSpec(name="starter", device="cpu"))
        runner.run(GenerateRequest(prompt="a beach", steps=1, size=64))
        runner.models.painter.pipe.to(torch.bfloat16)
        runner.models.painter.pipe.unet.conv_out.register_forward_hook(
            lambda _, __, out: fault(runner.models.painter.pipe, out)
        )
        return lambda: runner.run(GenerateRequest(prompt="a beach", steps=3, size=64, seed=1))

    return make


def test_running_out_of_memory_ends_in_a_smaller_way_or_a_clear_error(faulty):
    def unless_offloaded(pipe, output):
        if not pipe.placement.chunked:
            raise torch.OutOfMemoryError("CUDA out of memory")

    result = faulty(unless_offloaded)()
    assert '"offload": "model"' in result.header["settings"]
    assert result.radiance.mean() > 0.05
    with pytest.raises(PanFusionError, match="ran out of memory, even with offloading"):
        faulty(lambda *_: torch.empty(2**50))()


def test_nan_or_a_blank_picture_ends_in_fp32_or_a_clear_error(faulty, runner, monkeypatch):
    result = faulty(
        lambda _, output: output if output.dtype == torch.float32 else output * torch.nan
    )()
    assert '"dtype": "float32"' in result.header["settings"]
    assert np.isfinite(result.radiance).all()
    with pytest.raises(PanFusionError, match=r"NaN in torch\.float32"):
        faulty(lambda _, output: output * torch.nan)()
    monkeypatch.setattr(PanFusionPipeline, "decode", lambda *_: torch.full((1, 3, 128, 256), -1.0))
    with pytest.raises(PanFusionError, match="blank picture"):
        faulty(lambda *_: None)()


@pytest.mark.parametrize(
    "failure", [BlankResultError("blank"), torch.OutOfMemoryError("CUDA out of memory")]
)
def test_what_one_job_fell_back_to_does_not_outlast_it(monkeypatch, failure):
    monkeypatch.setattr(loading, "choose_dtype", lambda _: torch.bfloat16)
    runner = Runner(ModelSpec(name="starter", device="cpu"))
    request = GenerateRequest(prompt="a beach", steps=1, size=64, seed=1)
    first = runner.run(request)
    failures = [failure]

    def fail_once(*_):
        if failures:
            raise failures.pop()

    runner.models.painter.pipe.unet.conv_out.register_forward_hook(fail_once)
    assert runner.run(request).header["settings"] != first.header["settings"]
    assert runner.run(request).encode("exr") == first.encode("exr")


def test_a_model_that_no_depth_controlnet_fits_refuses_a_layout(standins):
    with pytest.raises(PanFusionError, match="cannot follow a room"):
        loading.add_depth(
            PanFusionPipeline.from_single_file(standins / "last.ckpt", standins / "base"), None
        )
