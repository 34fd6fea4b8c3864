"""The outside of a room: the sentence and the sun."""

import json

import numpy as np
import pytest
from panfusion_backend.tasks.requests import GenerateRequest
from panfusion_backend.tasks.validation import build
from support import box_distances, npy_bytes

from panfusion.errors import PanFusionError
from panfusion.hdr import sun
from panfusion.imaging import sphere
from panfusion.prompts.outside import derive

OFFERED = [(-70, 10), (120, 32)]


@pytest.mark.parametrize(
    ("prompt", "own_words", "sentence"),
    [
        ("a living room", "", "a garden with trees by day under a clear sky"),
        (
            "my study, looking out over the ocean as the sun goes down",
            "",
            "a shore at sunset under a clear sky",
        ),
        ("a downtown office on a drizzly morning", "", "a city by day in the rain"),
        ("the kitchen at 11:30 p.m.", "", "a garden with trees at night"),
        ("a sunny loft, with a few clouds", "", "a garden with trees by day under a clear sky"),
        ("afternoon sun", "", "a garden with trees by day under a clear sky"),
        (
            "forest green cabinets, midnight blue walls",
            "",
            "a garden with trees by day under a clear sky",
        ),
        ("pitch dark outside, cosy lamps", "", "a garden with trees at night"),
        ("a red desert at dusk", "", "a red desert at dusk"),
        ("a foggy bedroom at dawn", "a pine forest", "a pine forest at sunset in fog"),
        ("a sunlit loft", "a street at night", "a street at night"),
    ],
)
def test_the_outside_has_the_prompts_view_hour_and_weather(prompt, own_words, sentence):
    assert derive(prompt, own_words).sentence == sentence


@pytest.mark.slow
@pytest.mark.parametrize(
    ("prompt", "place"), [("a sunny forest cabin", OFFERED[1]), ("a beach at sunset", OFFERED[0])]
)
def test_every_seed_has_one_hard_sun_where_it_was_offered_with_a_real_days_share(
    runner, prompt, place
):
    for seed in range(4):
        result = runner.run(
            GenerateRequest(
                prompt=prompt, outside="", sun_places=OFFERED, seed=seed, size=512, quality="draft"
            )
        )
        light = json.loads(result.header["light"])
        direction = sphere.axes(*place)[0]
        assert direction @ light["direction"] > np.cos(np.radians(1))
        assert 0.4 < light["share"] < 0.8
        assert light["angle"] < 2
        assert result.radiance[sphere.directions(256) @ direction < np.cos(np.radians(3))].max() < 5


@pytest.mark.slow
@pytest.mark.parametrize("prompt", ["a sunny forest", "a beach at sunset"])
def test_a_plain_sunny_landscape_has_that_sun_too_and_never_its_reflection(runner, prompt):
    for seed in range(4):
        light = json.loads(
            runner.run(GenerateRequest(prompt=prompt, seed=seed, size=256, quality="draft")).header[
                "light"
            ]
        )
        assert light["direction"][2] > 0.05
        assert 0.4 < light["share"] < 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    "prompt", ["an overcast loft", "a bedroom in the fog", "a kitchen at dusk"]
)
def test_no_seed_has_a_sun_where_none_shines(runner, prompt):
    for seed in range(2):
        result = runner.run(
            GenerateRequest(
                prompt=prompt, outside="", sun_places=OFFERED, seed=seed, size=256, quality="draft"
            )
        )
        assert not json.loads(result.header["outside"])["sun"]
        assert result.radiance.max() < 5


@pytest.mark.slow
def test_under_a_ceiling_a_prompt_that_names_no_place_paints_a_room(runner):
    for seed in range(3):
        request = GenerateRequest(
            prompt="a dull drizzly morning",
            layout=npy_bytes(box_distances(64)),
            seed=seed,
            size=256,
        )
        result = runner.run(request)
        assert result.header["prompt"] == request.prompt
        red, green, _ = np.median(result.radiance[90:], (0, 1))
        assert green < 1.1 * red  # a floor, and no meadow


def test_the_glow_moves_with_the_sun_and_the_ground_only_turns():
    rays = sphere.directions(128)
    picture = (
        np.exp(30 * (rays @ sphere.axes(40, 45)[0] - 1))[..., None]
        + (rays[..., 2:] < 0) * (1.5 + rays) / 4
    )
    painted = sun.painted_sun(picture := picture.astype(np.float32))
    assert painted == pytest.approx((40, 45), abs=2)
    moved = sun.move_glow(picture, (40, 45), (-50, 28))
    assert sun.painted_sun(moved) == pytest.approx((-50, 28), abs=2)
    np.testing.assert_allclose(moved[64:], np.roll(picture, -64, 1)[64:], atol=1e-5)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"sun_places": OFFERED}, "need `outside`"),
        ({"outside": "", "layout": b"x"}, "no layout"),
        ({"outside": "", "sun_places": [(0, -10)]}, "greater than or equal to 1"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(given, cause):
    with pytest.raises(PanFusionError, match=cause):
        build(GenerateRequest, prompt="a loft", **given)
