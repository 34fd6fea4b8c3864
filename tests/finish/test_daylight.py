"""One sun, broad windows, and what the prompt and the layout say about them."""

import io
import json

import numpy as np
import paintings
import pytest
from paintings import apart, field
from panfusion_backend.tasks.hints import hints_from
from panfusion_backend.tasks.requests import EnhanceRequest, GenerateRequest
from panfusion_backend.tasks.runner import Runner
from scipy import ndimage
from support import encoded

from panfusion.errors import PanFusionError
from panfusion.hdr import expand
from panfusion.hdr.hints import Hints
from panfusion.hdr.lights import main_light
from panfusion.hdr.measure import WAYS
from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA, from_srgb8, to_srgb8
from panfusion.models.store import ModelSpec

CLOUDS = [((20, 40), 14), ((110, 25), 9), ((-160, 20), 5)]


def sun_like_points(radiance):
    grey = radiance @ LUMA
    return ndimage.label(grey > 300 * np.median(grey))[1]


def share_in(radiance, mask):
    return (sphere.flux(radiance * mask) @ LUMA) / (sphere.flux(radiance) @ LUMA)


def lights_of(result):
    return json.loads(result.header["lights"])["lights"]


@pytest.mark.parametrize(
    "things",
    [
        {"clouds": CLOUDS},
        {"clouds": [((-20, 30), 3), ((170, 50), 2.5)]},
        {"lanterns": [(10, 5), (100, 8)]},
    ],
)
@pytest.mark.parametrize("place", [(-75, 40), (60, 65)])
def test_there_is_one_sun_and_it_is_no_cloud_or_lantern(place, things):
    radiance = expand(field(place, **things))
    light = main_light(radiance)
    assert apart(light.direction, place) < 3
    assert light.angle < 3
    assert light.colour[0] >= light.colour[2]
    assert sun_like_points(radiance) == 1


def test_the_sun_in_a_lake_is_no_second_sun():
    picture = field((40, 25))
    picture[128:] = picture[127::-1]
    radiance = expand(picture)
    assert apart(main_light(radiance).direction, (40, 25)) < 3
    assert sun_like_points(radiance) == 1


def test_an_even_sky_gains_as_much_at_the_zenith_as_around_it():
    picture = field((-100, 30))
    picture[:128] = np.maximum(picture[:128], (150, 215, 255))
    gain = (expand(picture) @ LUMA) / (from_srgb8(picture) @ LUMA)
    np.testing.assert_allclose(gain[:4], np.median(gain[20:30]), rtol=0.1)


@pytest.mark.slow
def test_no_real_day_gets_two_suns_or_one_below_the_horizon(hdris):
    for name in ("city", "courtyard", "forest", "sunrise", "sunset"):
        for way in WAYS.values():
            radiance = expand(to_srgb8(way(hdris[name])))
            is_sun_like = radiance @ LUMA > 200
            assert ndimage.label(ndimage.binary_dilation(is_sun_like, iterations=8))[1] <= 1
            assert not is_sun_like[262:].any()


@pytest.mark.parametrize(
    ("prompt", "hints"),
    [
        ("", Hints()),
        ("a sunny meadow at noon", Hints(False, "day", "clear")),
        ("a street in thick fog", Hints(False, None, "overcast")),
        ("a bedroom at night", Hints(True, "night")),
    ],
)
def test_a_prompt_gives_the_place_the_hour_and_the_weather(prompt, hints):
    assert hints_from(prompt, None, from_srgb8(paintings.room())) == hints


def test_a_building_under_an_open_sky_is_no_room():
    assert hints_from("a castle hall", None, from_srgb8(paintings.room())).indoors is True
    assert hints_from("a castle hall", None, from_srgb8(field((40, 25)))).indoors is False


@pytest.mark.slow
def test_enhance_follows_the_weather_in_its_prompt_and_needs_no_model_for_that():
    runner = Runner(ModelSpec(name="none-such"))

    def lights(picture, prompt):
        result = runner.run(EnhanceRequest(image=encoded(picture), prompt=prompt))
        assert result.header["prompt"] == prompt
        return lights_of(result)

    sun = lights(field(clouds=CLOUDS), "a sunny meadow")[0]
    assert sun["kind"] == "sun"
    assert sun["direction"][2] > 0
    assert 0.45 < sun["share"] < 0.85
    for weather in ("an overcast meadow", "a meadow in fog"):
        found = lights(field((-75, 40)), weather)
        assert all(light["kind"] != "sun" and light["share"] < 0.1 for light in found)


@pytest.mark.slow
def test_by_day_a_well_exposed_window_becomes_the_main_light_and_the_wall_gets_no_halo(runner):
    picture = paintings.room()
    np.save(layout := io.BytesIO(), np.where(paintings.WINDOW[..., 0], np.inf, 3))
    request = EnhanceRequest(
        image=encoded(picture), prompt="a living room by day", layout=layout.getvalue()
    )
    result = runner.run(request)
    assert share_in(from_srgb8(picture), paintings.WINDOW) < 0.1
    assert share_in(result.radiance, paintings.WINDOW) > 0.4
    strongest = lights_of(result)[0]
    assert strongest["kind"] == "window"
    assert min(strongest["width"], strongest["height"]) > 15
    gain = (result.radiance @ LUMA) / (from_srgb8(picture) @ LUMA)
    # The opposite wall is just as bright, and has no window.
    around = paintings.patch(-70, 15, -30, 40) & ~paintings.patch(-52, -3, -14, 26)
    assert (gain / np.roll(gain, 256, 1))[around[..., 0]].max() < 1.25


def test_at_night_a_window_is_not_made_to_light_the_room():
    openings = paintings.WINDOW[..., 0]
    radiance = expand(paintings.room(), Hints(indoors=True, time="night", openings=openings))
    assert share_in(radiance, paintings.WINDOW) < 0.25


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_the_starter_s_daylit_rooms_are_lit_by_their_windows(runner, seed):
    result = runner.run(GenerateRequest(prompt="a living room by day", seed=seed))
    lights = lights_of(result)
    assert lights[0]["kind"] == "window"
    assert sum(light["share"] for light in lights if light["kind"] == "window") > 0.3


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"weather": "sunny"}, "'clear', 'cloudy', 'overcast', not 'sunny'"),
        ({"indoors": "yes"}, "indoors must be"),
        ({"openings": np.ones((8, 8), bool)}, "H x 2H"),
        ({"openings": np.ones((8, 16))}, "booleans"),
    ],
)
def test_a_hint_that_is_not_known_is_refused(given, cause):
    with pytest.raises(PanFusionError, match=cause):
        Hints(**given)
