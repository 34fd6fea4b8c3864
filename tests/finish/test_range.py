"""HDR recovery, and finding the main light."""

import json

import numpy as np
import pytest
import torch
from panfusion_backend.tasks.requests import GenerateRequest

from panfusion.errors import PanFusionError
from panfusion.hdr import expand
from panfusion.hdr.lights import main_light
from panfusion.hdr.measure import irradiance, lighting_error
from panfusion.hdr.network import FEATURES, KNEE, RangeNetwork
from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA, from_srgb8, to_srgb8
from panfusion.training.hdr import RangeRecipe, groups, range_loss, train_range
from panfusion.training.loop import Budget


@pytest.mark.slow
def test_real_hdris_are_lit_far_better_than_by_the_clipped_picture(hdris):
    clipped, recovered = (
        np.mean([lighting_error(one, way) for one in hdris.values()])
        for way in (from_srgb8, expand)
    )
    assert len(hdris) == 8
    assert recovered < 0.6 < 1.5 < clipped


@pytest.mark.slow
def test_well_exposed_pixels_stay_as_they_are_and_none_gets_darker(hdris):
    for truth in hdris.values():
        linear = from_srgb8(to_srgb8(truth))
        radiance = expand(to_srgb8(truth))
        exposed = linear.max(-1) < KNEE
        assert radiance.dtype == np.float32
        np.testing.assert_array_equal(radiance[exposed], linear[exposed])
        assert (radiance >= linear).all()


def test_a_real_sun_comes_back_small_bright_and_in_its_place(hdris):
    truth = hdris["sunrise"]
    radiance = expand(to_srgb8(truth))
    want = main_light(truth)
    got = main_light(radiance)
    # Its glare is a wide white patch.
    assert np.degrees(np.arccos(np.dot(want.direction, got.direction))) < 15
    assert got.angle < 2
    assert radiance.max() > 2000 * np.median(radiance[:200])


def test_the_wrap_is_no_special_place_and_the_random_state_is_left_alone(hdris):
    image = to_srgb8(hdris["sunrise"])
    state = torch.get_rng_state()
    shift = -image.sum((0, 2)).argmax() // 64 * 64  # puts the sun on the seam
    np.testing.assert_allclose(
        expand(np.roll(image, shift, 1)), np.roll(expand(image), shift, 1), rtol=0.02, atol=0.01
    )
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("height", [1, 7, 300])
@pytest.mark.parametrize("level", [0, 255])
def test_any_size_and_a_flat_picture_give_finite_light(height, level):
    radiance = expand(np.full((height, 2 * height, 3), level, np.uint8))
    assert np.isfinite(radiance).all()
    assert radiance.any() == bool(level)


def test_what_is_no_panorama_is_refused():
    with pytest.raises(PanFusionError, match="H x 2H x 3"):
        expand(np.zeros((8, 8, 3), np.uint8))


@pytest.mark.slow
def test_suns_shine_snow_clouds_and_walls_do_not_and_night_is_dark(runner):
    def world(prompt):
        return runner.run(GenerateRequest(prompt=prompt, seed=1))

    sunny = world("a sunny snow field")
    assert sunny.radiance.max() > 3000 * np.median(sunny.radiance[:200])
    assert json.loads(sunny.header["light"])["angle"] < 2
    assert np.percentile(sunny.radiance[300:] @ LUMA, 99) < 1.1
    overcast = world("an overcast meadow")
    assert overcast.header["light"] == "null"
    np.testing.assert_allclose(
        irradiance(overcast.radiance), irradiance(overcast.radiance.clip(0, 1)), rtol=0.02
    )
    assert np.percentile(world("a living room with white walls").radiance @ LUMA, 95) < 1.1
    assert (
        irradiance(world("a meadow at night").radiance).max()
        < irradiance(sunny.radiance).max() / 20
    )


@pytest.mark.parametrize(("yaw", "pitch", "diameter"), [(180, 10, 1.5), (40, 88, 3), (-70, 35, 30)])
def test_a_light_is_measured(yaw, pitch, diameter):
    direction = sphere.axes(yaw, pitch)[0]
    radius = np.radians(diameter / 2)
    disc = (sphere.directions(1024) @ direction > np.cos(radius))[..., None]
    light = main_light(
        (0.2 + disc * np.float32([6, 4.5, 3]) / sphere.flux(disc * 1.0)).astype(np.float32)
    )
    assert np.dot(light.direction, direction) > np.cos(np.radians(0.2))
    assert light.angle == pytest.approx(diameter, rel=0.1)
    np.testing.assert_allclose(np.multiply(light.colour, light.strength), [6, 4.5, 3], rtol=0.08)


@pytest.mark.slow
def test_training_keeps_places_together_and_lowers_the_loss(hdris, tmp_path):
    found = groups(["studio_01", "a", "b", "c", "studio_02"])
    assert (found[0] == found[-1], set(found)) == (True, {0, 1, 2, 3})
    recipe = RangeRecipe(examples=1, budget=Budget(30, 3, 5e-3))
    train_range(hdris, recipe, tmp_path, tmp_path / "range.safetensors", torch.device("cpu"))
    seen = torch.cat([torch.load(tmp_path / f"examples{group}.pt") for group in (1, 2, 3)]).float()
    features, broad, point = seen.split([FEATURES, 3, 3], 1)
    torch.manual_seed(0)
    before = range_loss((network := RangeNetwork().eval())(features), features[:, :3], broad, point)
    network.load_state_dict(torch.load(tmp_path / "range0.pt")["model"])
    assert range_loss(network(features), features[:, :3], broad, point) < 0.9 * before
    assert (tmp_path / "range.safetensors").stat().st_size < 2e6
