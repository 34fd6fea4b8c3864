"""HDR recovery, and finding the main light."""

import json

import numpy as np
import pytest
import torch
from panfusion_backend.tasks.requests import GenerateRequest

from panfusion.errors import PanFusionError
from panfusion.hdr import expand
from panfusion.hdr.lights import main_light
from panfusion.hdr.measure import WAYS, errors, irradiance, soft
from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA, from_srgb8, to_srgb8
from panfusion.imaging.resize import resize


@pytest.fixture(scope="module")
def trials(hdris):
    """For each way: the truth, the picture and the recovered light of each HDRI."""
    found = {}
    for name, way in WAYS.items():
        pictures = [(truth, to_srgb8(way(truth))) for truth in hdris.values()]
        found[name] = [(truth, from_srgb8(image), expand(image)) for truth, image in pictures]
    return found


@pytest.mark.slow
def test_real_hdris_are_lit_truly_however_they_were_tone_mapped(trials):
    by_way = np.array(
        [[errors(recovered, truth) for truth, _, recovered in way] for way in trials.values()]
    )
    stops, degrees = by_way.mean(1).T
    assert by_way.shape == (4, 8, 2)
    # Their black studio and their night are among the hardest: as they are, the mean is 1.78.
    assert stops.max() < 0.7
    assert stops.mean() < 0.55
    assert np.median(by_way[..., 0]) < 0.45
    assert degrees.mean() < 5


@pytest.mark.slow
def test_mid_tones_keep_their_level(trials):
    for way in trials.values():
        for _, picture, recovered in way:
            is_middling = np.abs(picture @ LUMA - 0.18) < 0.06
            stops = np.log2(recovered[is_middling] @ LUMA / (picture[is_middling] @ LUMA))
            assert recovered.dtype == np.float32
            assert abs(np.median(stops)) < 0.2


@pytest.mark.slow
def test_a_smooth_glare_gets_no_bands_at_8k():
    """Near white, one 8-bit step of a soft curve is a tenth of the light or more."""
    angles = np.arccos(sphere.directions(256) @ sphere.axes(0, 30)[0])[..., None]
    truth = np.float32([0.15, 0.2, 0.3]) + 30 * np.exp(-angles / 0.12).astype(np.float32)
    truth[128:] = 0.1
    image = to_srgb8(soft(resize(truth, 8192)))
    row = 4096 // 3
    beside_the_sun = slice(4096 + 100, 4096 + 700)
    light = expand(image)[row, beside_the_sun] @ LUMA
    assert light[0] > 3 * from_srgb8(image[row, beside_the_sun])[0] @ LUMA
    assert np.abs(np.diff(np.log(light))).max() < 0.04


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
    assert overcast.radiance.max() < 4 * np.median(overcast.radiance[:200])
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
