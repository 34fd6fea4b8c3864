"""The list of an HDRI's lights."""

import numpy as np
import pytest
from paintings import apart, degrees_from

from panfusion.errors import PanFusionError
from panfusion.hdr.hints import Hints
from panfusion.hdr.light_list import list_lights
from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA

LAMP = (30, 60)
NEIGHBOUR = (30, 42)
WINDOW = (180, 0)  # across the wrap


@pytest.fixture
def room():
    radiance = np.full((256, 512, 3), 0.2, np.float32)
    radiance[degrees_from(LAMP)[..., 0] < 3] = (300, 200, 100)
    radiance[degrees_from(NEIGHBOUR)[..., 0] < 2] = (100, 200, 300)
    radiance[degrees_from(WINDOW)[..., 0] < 14] = 6
    return radiance


def power_of(lights):
    return np.sum([np.multiply(light.colour, light.power) for light in lights], 0)


def test_each_light_has_its_own_place_size_and_colour(room):
    lamp, window, neighbour = list_lights(room).lights
    for light, place in ((lamp, LAMP), (window, WINDOW), (neighbour, NEIGHBOUR)):
        assert apart(light.direction, place) < 0.7
    assert (window.width, window.height) == pytest.approx((24, 24), abs=2)
    assert lamp.colour == pytest.approx((1, 2 / 3, 1 / 3), abs=0.01)
    assert neighbour.colour == pytest.approx((1 / 3, 2 / 3, 1), abs=0.01)


def test_one_light_is_taken_out_and_the_others_stay(room):
    found = list_lights(room)
    rest = found.take_out(room, [0])
    assert rest[degrees_from(LAMP)[..., 0] < 5].max() == pytest.approx(0.2)
    elsewhere = degrees_from(LAMP)[..., 0] > 5
    np.testing.assert_array_equal(rest[elsewhere], room[elsewhere])
    np.testing.assert_allclose(sphere.flux(room - rest), power_of(found.lights[:1]), rtol=0.01)


@pytest.mark.slow
def test_the_lights_and_a_clean_panorama_add_up_to_a_real_hdri(hdris):
    for radiance in hdris.values():
        found = list_lights(radiance)
        rest = found.take_out(radiance)
        total = sphere.flux(radiance) @ LUMA
        assert (sphere.flux(rest) + power_of(found.lights)) @ LUMA == pytest.approx(total, rel=0.02)
        assert sphere.flux((rest - found.floor).clip(0)) @ LUMA < 0.02 * total
        assert (rest >= 0.999 * np.minimum(radiance, found.floor)).all()


@pytest.mark.slow
def test_the_lights_of_real_hdris_are_known_for_what_they_are(hdris):
    kinds = {name: [one.kind for one in list_lights(hdri).lights] for name, hdri in hdris.items()}
    strongest = {name: kinds[name][0] for name in ("sunrise", "city", "night", "studio")}
    assert strongest == {"sunrise": "sun", "city": "sun", "night": "lamp", "studio": "lamp"}
    assert "sun" in kinds["forest"]  # through leaves, and weaker than its own glow
    assert "window" in kinds["interior"]
    assert "sky" in kinds["city"]
    assert all(found.count("sun") <= 1 for found in kinds.values())
    assert list_lights(hdris["sunrise"], Hints(time="night")).lights[0].kind == "moon"


@pytest.mark.parametrize("level", [0, 0.5])
def test_an_even_panorama_has_no_lights(level):
    assert list_lights(np.full((32, 64, 3), level, np.float32)).lights == []


def test_a_light_that_is_not_listed_is_refused(room):
    with pytest.raises(PanFusionError, match="no light 3: 3 are listed"):
        list_lights(room).take_out(room, [3])


def test_a_sun_leaves_no_hole_in_its_glow():
    angles = degrees_from(LAMP)
    sky = ([0.2, 0.3, 0.5] + 8 * np.exp(-angles / 8)).astype(np.float32)
    radiance = sky + np.float32(20_000) * (angles < 0.8)
    rest = list_lights(radiance).take_out(radiance, [0])
    is_near = angles[..., 0] < 6
    np.testing.assert_allclose(rest[is_near], sky[is_near], rtol=0.45)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.ones((8, 16, 4), np.float32), "H x 2H x 3"),
        (np.ones((8, 16, 3), np.uint8), "float32"),
        (np.full((8, 16, 3), np.nan, np.float32), "NaN"),
    ],
)
def test_what_is_no_hdri_is_refused(pixels, cause):
    with pytest.raises(PanFusionError, match=cause):
        list_lights(pixels)
