"""Size, seam, poles and editing."""

import json
from functools import partial

import numpy as np
import pytest
import torch
from panfusion_backend.tasks import upscaling
from panfusion_backend.tasks.requests import REQUESTS, EnhanceRequest
from safetensors.torch import save_file
from support import box_distances, encoded, npy_bytes, read_exr, relative_error

from benchmarks.lighting import blender_hdris
from panfusion.errors import PanFusionError
from panfusion.finish import upscale
from panfusion.finish.poles import PINCHED, pinch, repair_poles
from panfusion.finish.seam import close_seam, seam_ratio
from panfusion.formats.export import encode_exr
from panfusion.formats.pictures import decode_picture
from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA, to_srgb, to_srgb8
from panfusion.imaging.resize import resize
from panfusion.imaging.tiles import tiled
from panfusion.imaging.warp import View, look
from panfusion.models.catalogue import CATALOGUE
from panfusion.runtime.monitor import Monitor


def energy(radiance):
    return sphere.flux(radiance) @ LUMA


def wrap_is_smooth(radiance):
    steps = np.abs(to_srgb(radiance) - np.roll(to_srgb(radiance), 1, 1)).mean((0, 2))
    return steps[0] <= 1.15 * np.r_[steps[1:33], steps[-32:]].max()


@pytest.fixture
def run(runner):
    def run(prompt="a sunny meadow", task="generate", **options):
        return runner.run(REQUESTS[task](prompt=prompt, **{"seed": 1} | options))

    return run


@pytest.mark.slow
def test_every_size_has_the_same_energy_and_no_seam(run):
    worlds = [run(size=size, steps=8).radiance for size in (300, 1024, 4096)]
    for radiance in worlds:
        assert energy(radiance) == pytest.approx(energy(worlds[0]), rel=0.02)
        assert wrap_is_smooth(radiance)


@pytest.mark.parametrize("width", [128, 300, 2048])
@pytest.mark.parametrize("row", [0, 30])
@pytest.mark.parametrize("exposure", [1e-3, 1, 1e3])
def test_resizing_keeps_the_energy_and_makes_no_black_ring(width, row, exposure):
    radiance = np.full((128, 256, 3), 0.3 * exposure, np.float32)
    radiance[row, -1] = 20_000 * exposure
    resized = resize(radiance, width)
    assert energy(resized) == pytest.approx(energy(radiance), rel=0.002)
    assert resized.min() > 0.6 * radiance.min()


def test_resizing_and_looking_treat_the_wrap_like_any_other_column():
    radiance = np.random.default_rng(0).lognormal(size=(64, 128, 3)).astype(np.float32)
    np.testing.assert_allclose(
        resize(np.roll(radiance, 64, 1), 2048), np.roll(resize(radiance, 2048), 1024, 1), atol=1e-3
    )
    views = (
        View(180, 0, 20, 50, 50).take(radiance),
        View(0, 0, 20, 50, 50).take(np.roll(radiance, 64, 1)),
    )
    np.testing.assert_allclose(*views, atol=2e-3)
    np.testing.assert_allclose(look(radiance, sphere.directions(64)), radiance, atol=1e-3)


@pytest.mark.parametrize("height", [20, 64, 100, 171])
def test_tiles_give_what_one_wrapped_pass_gives(height):
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Conv2d(3, 12, 3, padding=1), torch.nn.PixelShuffle(2)
    ).requires_grad_(False)
    x = torch.rand(1, 3, height, 2 * height)
    whole = network(torch.cat([x, x, x], -1))[..., 4 * height : 8 * height]
    assert (tiled(network, x, 64, 16) - whole).abs().max() < 0.002


def test_an_upscaler_that_shifts_colours_changes_neither_light_nor_seam(hdris):
    def careless(tile):
        return torch.nn.functional.interpolate(tile, scale_factor=2, mode="bicubic") * 0.8 + 0.1

    source = resize(hdris["courtyard"], 512)
    larger = upscale.enlarge(source, partial(upscale.upscale, careless, monitor=Monitor()))
    assert larger.shape == (512, 1024, 3)
    assert energy(larger) == pytest.approx(energy(source), rel=0.002)
    assert relative_error(resize(larger, 32), resize(source, 32)) < 0.05
    assert wrap_is_smooth(larger)


def test_real_esrgan_is_fetched_and_named_in_the_result(hub, run):
    architectures = pytest.importorskip("spandrel.architectures.ESRGAN")
    source = CATALOGUE["real-esrgan"].source
    (hub.root / source.repo).mkdir(parents=True, exist_ok=True)
    save_file(
        architectures.ESRGAN(num_filters=8, num_blocks=1).state_dict(),
        hub.root / source.repo / source.file,
    )
    plain = run(steps=4)
    neural = run(steps=4, upscaler="neural", size=2048)
    later = run(steps=4)
    methods = [json.loads(one.header["settings"])["upscaler"] for one in (plain, neural, later)]
    assert methods == ["bicubic", "real-esrgan+bicubic", "real-esrgan"]
    assert [one.header["licence"] for one in (plain, neural)] == [
        "Apache 2.0",
        "Apache 2.0 + BSD 3-Clause",
    ]
    assert energy(neural.radiance) == pytest.approx(energy(plain.radiance), rel=0.02)


def test_the_neural_upscaler_is_never_quietly_swapped_once_asked_for(run, monkeypatch):
    monkeypatch.setattr(upscaling.importlib.util, "find_spec", lambda *_: None)
    with pytest.raises(PanFusionError, match="'upscale' extra"):
        run(steps=1, upscaler="neural")


@pytest.mark.slow
def test_the_detail_pass_adds_detail_and_keeps_the_light(run):
    plain, detailed = (run("a kitchen", size=512, steps=10, detail=detail) for detail in (0, 0.5))
    assert json.loads(detailed.header["settings"])["upscaler"] == "diffusion"
    # As it is seen: in linear light, the edges of the windows outweigh all else.
    before, after = (np.abs(np.diff(to_srgb(one.radiance), 2, 1)) for one in (plain, detailed))
    assert after.mean() > 1.2 * before.mean()
    assert energy(detailed.radiance) == pytest.approx(energy(plain.radiance), rel=0.02)
    assert wrap_is_smooth(detailed.radiance)


def test_a_seam_is_closed_and_a_photograph_is_left_alone(hdris):
    for radiance in hdris.values():
        close_seam(same := radiance.copy())
        assert np.abs(to_srgb(same) - to_srgb(radiance)).mean() < 0.0005
        # Its ends no longer meet.
        broken = resize(np.ascontiguousarray(radiance[:, 60:-140]), 1024).clip(0, 1)
        middle = broken[:, 100:-100].copy()
        assert close_seam(broken)
        assert seam_ratio(broken) < 1
        np.testing.assert_array_equal(broken[:, 100:-100], middle)


def test_pinched_poles_are_repaired_and_true_ones_are_left_alone(hdris):
    assert [repair_poles(radiance.clip(0, 1)) for radiance in hdris.values()] == [[]] * 8
    # As a model paints it: with ordinary texture right up to the top and bottom rows.
    pinched = resize(np.ascontiguousarray(hdris["forest"][130:380]), 1024).clip(0, 1)
    middle = pinched[86:-86].copy()
    assert repair_poles(pinched) == ["zenith", "nadir"]
    assert max(pinch(pinched, 90), pinch(pinched, -90)) < 1
    np.testing.assert_array_equal(pinched[86:-86], middle)


def test_the_model_repaints_a_pinched_pole(run, hdris):
    image = encoded(to_srgb8(resize(np.ascontiguousarray(hdris["forest"][130:380]), 256)))
    blurred, repainted = (
        run(prompt, task="enhance", image=image).radiance for prompt in ("", "a forest")
    )
    assert relative_error(repainted[:20], blurred[:20]) > 0.02
    assert repainted[:20].mean() == pytest.approx(blurred[:20].mean(), rel=0.15)
    assert pinch(repainted, 90) < PINCHED


@pytest.mark.slow
def test_a_variation_departs_as_far_as_its_strength(run):
    source = run("a bedroom with blue walls", size=256)
    varied = (
        run("a bedroom with blue walls", image=source.encode("exr"), seed=2, strength=s)
        for s in (0.2, 0.9)
    )
    near, far = (relative_error(to_srgb(one.radiance), to_srgb(source.radiance)) for one in varied)
    assert 0 < near < 0.1 < far


@pytest.mark.slow
def test_repainting_changes_nothing_outside_the_mask(run, hdris):
    source = encode_exr(hdris["sunrise"] * 500, {})
    mask = np.zeros((512, 1024), np.uint8)
    mask[150:330, :130] = mask[150:330, -90:] = 255
    before = read_exr(source)[0]
    after = read_exr(run("a city", image=source, mask=encoded(mask)).encode("exr"))[0]
    np.testing.assert_array_equal(after[mask == 0], before[mask == 0])
    assert relative_error(after[mask > 0], before[mask > 0]) > 0.1
    assert 0.3 < np.median(after[mask > 0]) / np.median(before[mask > 0]) < 3
    assert wrap_is_smooth(after / 500)


@pytest.mark.slow
def test_a_panorama_grows_around_a_photograph_that_stays_in_its_place(run, hdris):
    view = View(-120, 10, 60, 200, 140)
    photo = to_srgb8(view.take(resize(hdris["sunset"], 512)))
    radiance = run(
        "a city at dusk", photo=encoded(photo), fov=60, yaw=-120, pitch=10, size=2048
    ).radiance
    assert np.abs(to_srgb8(view.take(radiance)).astype(int) - photo).mean() < 1
    behind = View(60, 0, 90, 64, 64).take(radiance)
    assert 0.25 < behind.mean() / view.take(radiance).mean() < 4
    assert np.abs(np.diff(behind, axis=1)).mean() > 0.002  # painted, and not just the first guess


@pytest.mark.slow
@pytest.mark.usefixtures("hdris")
def test_a_true_hdri_passes_through_unchanged(runner):
    for path in blender_hdris():
        result = runner.run(EnhanceRequest(image=path.read_bytes()))
        np.testing.assert_array_equal(
            read_exr(result.encode("exr"))[0], decode_picture(path.read_bytes()).linear
        )


def test_a_seamless_picture_is_not_mended_even_as_a_jpeg(hdris):
    for radiance in hdris.values():
        for kind in ("PNG", "JPEG"):
            assert not close_seam(decode_picture(encoded(to_srgb8(radiance), kind)).linear)


@pytest.mark.parametrize("ramp", [0, 0.5])
def test_a_lamp_at_the_wrap_keeps_its_light_whether_or_not_there_is_a_seam(ramp):
    picture = (
        np.full((256, 512, 3), 0.1, np.float32)
        * np.linspace(1, 1 + ramp, 512, dtype=np.float32)[:, None]
    )
    picture[60:76, :12] = 1
    assert close_seam(picture) == bool(ramp)
    assert (picture[60:76, :12] == 1).all()
    assert picture[60:76, 12:40].min() > 0.095


def test_enhance_mends_a_seam_unless_it_is_told_not_to(run):
    image = encoded(np.broadcast_to(np.linspace(80, 160, 128).astype(np.uint8), (64, 128)).copy())
    mended, left = (
        run("", task="enhance", image=image, repair=repair).radiance for repair in (True, False)
    )
    assert (wrap_is_smooth(mended), wrap_is_smooth(left)) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "option", [{"negative_prompt": "blue walls"}, {"layout_strength": 0.2}, {"guidance": 9}]
)
def test_each_setting_reaches_the_model(run, option):
    given = {"layout": npy_bytes(box_distances(32)), "steps": 3, "size": 64}
    assert (
        relative_error(run("a hall", **given | option).radiance, run("a hall", **given).radiance)
        > 0.01
    )
