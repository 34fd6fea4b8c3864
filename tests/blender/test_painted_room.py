"""Blockouts that show their panorama and are lit from it, judged by what Cycles renders."""

import bpy
import numpy as np
import pytest
import sets

from panfusion.imaging.color import LUMA

pytestmark = pytest.mark.usefixtures("server", "scene")
ops = bpy.ops.panfusion
PLACES = [(0, 0, 1.5), (2.2, 0, 1.5), (-1.4, 1.2, 1), (1.8, -2.3, 2), (-1.3, -2.2, 0.6)]


def balls():
    """The luminance of the four quarters of a white ball at each place, from the side."""
    seen = []
    ball = sets.ball(PLACES[0], 0.1)
    camera = sets.camera(PLACES[0], (np.pi / 2, 0, 0))
    camera.data.type = "ORTHO"
    camera.data.ortho_scale = 0.14
    camera.data.clip_start = 0.01
    for place in PLACES:
        ball.location = place
        camera.location = np.subtract(place, (0, 0.2, 0))
        seen.append((sets.render(8, 8, 256) @ LUMA).reshape(2, 4, 2, 4).mean((1, 3)))
    bpy.data.batch_remove([ball, camera])
    return np.array(seen)


def test_a_true_panorama_lights_balls_about_the_room_with_half_the_error_of_a_world(addon, scene):
    pytest.importorskip("torch")
    from benchmarks.painted_light import paint_with

    sets.slabs(window=True)
    scene.world = bpy.data.worlds.new("Sky")
    scene.world.color = (8, 8, 8)
    furniture = sets.props()[:3]
    truth = balls()
    sets.camera(PLACES[0], panoramic=True)
    scene.cycles.diffuse_bounces -= 1  # a ball takes one of them for itself
    panorama = sets.render(128, 64, 64).copy()
    bpy.data.batch_remove(
        [*furniture, *(one for one in scene.objects if one.name.startswith("Block"))]
    )

    paint_with(panorama, addon("link.generation"))
    local = np.abs(np.log2(balls() / truth))
    ops.project(enable=False)
    assert local.mean() < 0.5 * np.abs(np.log2(balls() / truth)).mean()
    assert local[0].mean() < 0.15


@pytest.mark.parametrize("linked", [False, True])
def test_the_walls_show_the_panorama_until_the_artist_turns_that_off(scene, tmp_path, linked):
    room = [sets.shell(), sets.block((2.5, 1.5, 0), (3, 2, 0.5))]
    if linked:
        sets.instance(room, tmp_path / "flat.blend")
    sets.camera((0, 0, 1.5), panoramic=True)
    ops.generate(prompt="a hall with red walls", seed=1, size=128, quality="DRAFT")
    assert np.median(np.abs(sets.render(128, 64, 4) - sets.pixels(sets.hdri()))) < 0.01
    ops.project(enable=False)
    ops.generate(prompt="a hall with red walls", seed=2, size=128, quality="DRAFT")
    assert np.median(np.abs(sets.render(128, 64, 4) - sets.pixels(sets.hdri()))) > 0.02
    assert not [thing for thing in scene.objects if thing.type == "LIGHT"]


def test_an_object_darkens_the_painted_floor_beneath_it():
    sets.shell()
    ops.generate(prompt="a hall", seed=1, size=128, quality="DRAFT")
    sets.camera((0, 0, 0.1), (0, 0, 0)).data.clip_start = 0.01
    bare = sets.render(8, 8, 32).mean()
    sets.block((-0.5, -0.5, 0.2), (0.5, 0.5, 0.3))
    assert sets.render(8, 8, 32).mean() < 0.5 * bare


def test_glass_in_a_painted_wall_is_still_known_for_glass(scene):
    sets.join(sets.finished_room()[:-1])
    ops.generate(prompt="a hall", seed=1, size=64, quality="DRAFT", room_use="PAINT")
    ops.generate(prompt="a sunny hall", seed=1, size=64, quality="DRAFT")
    assert (
        "Added a sun, a portal. Light now passes through Glass."
        in scene.world["panfusion"]["summary"]
    )
