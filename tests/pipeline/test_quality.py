"""The shortcuts do what they say, and the exact gains change nothing."""

import pytest
import torch
from diffusers import DDIMScheduler, LCMScheduler
from standin import normal
from support import box_distances, relative_error

from panfusion import PanFusionPipeline
from panfusion.errors import PanFusionError
from panfusion.quality import QUALITIES, Quality
from panfusion.sampling.schedule import choose_scheduler, plan_steps
from panfusion.speedups.reuse import FeatureReuse

TEXT = normal("t", 2, 7, 48)


def sample(pipe, **options):
    usual = {
        "prompt_embeds": TEXT[1:],
        "negative_prompt_embeds": TEXT[:1],
        "height": 128,
        "output_type": "latent",
    }
    return pipe(**usual | options, generator=torch.Generator().manual_seed(0)).images


def batches(module):
    seen = []
    module.register_forward_pre_hook(lambda _, args: seen.append(len(args[0])))
    return seen


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({"quality": "default"}, [2, 40] * 6 + [1, 20] * 6),
        ({"quality": "draft"}, [2] * 4 + [1] * 4),
        ({"quality": "draft", "views": True, "num_inference_steps": 2}, [2, 40, 1, 20]),
        ({"quality": Quality(steps=4, views=0.5)}, [2, 40, 2, 40, 2, 2]),
        ({"num_inference_steps": 2}, [2, 40] * 2),
    ],
)
def test_each_quality_runs_what_it_says(pipe, options, want):
    seen = batches(pipe.unet.conv_out)
    assert sample(pipe, **options).isfinite().all()
    assert seen == want


@pytest.mark.slow
def test_the_halves_share_the_first_layer_and_the_prompt_is_read_once(pipe):
    block = pipe.unet.down_blocks[0]
    first = batches(block.resnets[0])
    attention = block.attentions[0].transformer_blocks[0]
    queries = batches(attention.attn1.to_q)
    keys = batches(attention.attn2.to_k)
    sample(pipe, num_inference_steps=3)
    assert (first, queries, keys) == ([1, 20] * 3, [1, 20] * 3, [2, 2])


@pytest.mark.slow
@pytest.mark.parametrize(
    "quality", [Quality(steps=4, guided=0.5), Quality(steps=12, guided=0.5, views=0.3, reuse=3)]
)
def test_offloading_which_shares_nothing_gives_the_same(pipe, quality):
    want = sample(pipe, quality=quality, layout=box_distances(32), guidance_scale=2)
    pipe.enable_model_cpu_offload(device="cpu")
    assert (
        relative_error(
            sample(pipe, quality=quality, layout=box_distances(32), guidance_scale=2), want
        )
        < 1e-3
    )


def test_a_step_without_guidance_follows_the_prompt_and_not_the_negative(pipe):
    def second_step(**options):
        fixed = {"latents": normal("z", 1, 4, 16, 32)}
        reset = lambda pipe, step, *_: None if step else fixed  # noqa: E731
        return sample(
            pipe, num_inference_steps=2, views=False, callback_on_step_end=reset, **options
        )

    assert (
        relative_error(second_step(quality=Quality(guided=0.5)), second_step(guidance_scale=1))
        < 1e-5
    )


def test_reused_features_give_the_same_for_the_same_input_and_spare_the_inner_layers(
    pipe, monkeypatch
):
    inner, steering = (
        batches(model.mid_block.resnets[0]) for model in (pipe.unet, pipe.controlnet)
    )
    predict = FeatureReuse.__call__

    def twice(self, *step):
        whole = predict(self, *step)
        torch.testing.assert_close(predict(self, *step), whole)
        return whole

    monkeypatch.setattr(FeatureReuse, "__call__", twice)
    sample(pipe, quality=Quality(reuse=2), num_inference_steps=1, layout=box_distances(32))
    assert (inner, steering) == ([2, 40], [2])
    plans = plan_steps(Quality(reuse=2), 12)
    # The features lie in one frame.
    assert [plan.turn for plan in plans] == [1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7]


def test_a_faster_solver_is_used_only_for_fewer_steps_and_never_on_a_distilled_model(pipe):
    default = QUALITIES["default"]
    own = pipe.scheduler
    assert (
        type(choose_scheduler(own, default, fewer_steps=True)).__name__ == "UniPCMultistepScheduler"
    )
    assert choose_scheduler(own, default, fewer_steps=False) is own
    assert choose_scheduler(own, QUALITIES["published"], fewer_steps=True) is own
    assert isinstance(choose_scheduler(LCMScheduler(), default, fewer_steps=True), LCMScheduler)
    pipe.register_to_config(default_steps=4)
    assert pipe.plan("default") == (default, 4, True)
    sample(pipe, quality="default", num_inference_steps=1)
    assert isinstance(pipe.scheduler, DDIMScheduler)
    with pytest.raises(PanFusionError, match="draft, default, published"):
        sample(pipe, quality="best")


@pytest.fixture
def draw(starter):
    torch.compiler.reset()
    pipe = PanFusionPipeline(**starter.components, default_views=False)
    yield (
        pipe,
        lambda prompt: (
            pipe(
                prompt, num_inference_steps=1, generator=torch.manual_seed(0), output_type="pt"
            ).images
        ),
    )
    torch.compiler.reset()


@pytest.mark.slow
def test_a_call_never_compiles_and_later_calls_run_what_was_compiled(draw):
    (pipe, paint) = draw
    compiled = []
    runs = []

    def backend(graph, inputs):
        compiled.append(graph)
        return lambda *args: runs.append(graph) or graph(*args)

    want = paint("a cellar")
    pipe.enable_compile(backend)
    paint("a beach")
    assert not compiled
    while pipe.compile_next():
        pass
    count = len(compiled)
    runs[:] = []
    assert relative_error(paint("a cellar"), want) < 1e-5
    assert (len(compiled), len(runs)) == (count, 11)  # the starter's layers


@pytest.mark.slow
def test_a_machine_without_a_compiler_goes_on(draw, caplog):
    pipe, paint = draw
    pipe.enable_compile()
    want = paint("a beach")
    with torch._inductor.config.patch({"cpp.cxx": ("/no/compiler",), "force_disable_caches": True}):
        assert not pipe.compile_next()
    assert "without compiling" in caplog.text
    assert torch.equal(paint("a beach"), want)
    assert not pipe.compile_next()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_graphs_change_nothing(pipe):
    options = {"num_inference_steps": 13, "layout": box_distances(32), "guidance_scale": 2}
    want = sample(pipe.to("cuda"), **options)
    pipe.enable_cuda_graphs()
    assert relative_error(sample(pipe, **options).cpu(), want.cpu()) < 1e-4


@pytest.mark.slow
def test_the_starter_declines_the_shortcuts_which_cost_it_suns(starter):
    assert [
        starter.plan(quality).steps for quality in ("draft", "default", QUALITIES["default"])
    ] == [8, 20, 12]
    default, published = (
        starter("a beach", quality=one, generator=torch.manual_seed(0), output_type="latent").images
        for one in ("default", "published")
    )
    assert torch.equal(default, published)
