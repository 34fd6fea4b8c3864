"""Make Explorable, judged by what Cycles renders."""

import bpy
import numpy as np
import pytest
import sets
from support import box_distances

from panfusion.formats.export import encode_exr
from panfusion.imaging import sphere

pytestmark = pytest.mark.usefixtures("server", "scene")
ops = bpy.ops.panfusion
EYE = np.array([0.5, -0.5, 1.5])
LOW = np.array([-2, -3, 0])
HIGH = np.array([3, 2, sets.HEIGHT])


def painted(eye, height):
    """The room with each point coloured by where it is, and a bright panel in its ceiling."""
    points = (
        eye + sphere.directions(height) * box_distances(height, LOW - eye, HIGH - eye)[..., None]
    )
    panel = (np.abs(points - (1, 0, sets.HEIGHT)) < (0.4, 0.4, 0.01)).all(-1)
    return np.where(panel[..., None], 100, (points - LOW) / (HIGH - LOW)).astype(np.float32)


@pytest.fixture
def lit(addon, scene):
    def light(unit=1, quarter_turns=0):
        scene.unit_settings.scale_length = unit
        scene.cursor.location = EYE / unit
        (room := sets.shell()).scale = (1 / unit,) * 3
        ops.generate(prompt="a room", seed=1, size=64, quality="DRAFT")
        ops.project(enable=False)
        data = encode_exr(np.roll(painted(EYE, 128), 64 * quarter_turns, 1), {})
        addon("scene.world").texture(scene.world).image = addon("scene.world").packed_image(
            "Known", data, "0"
        )
        ops.adjust(rotation=90 * quarter_turns)
        return room

    return light


def counts():
    return [
        len(getattr(bpy.data, kind))
        for kind in ("objects", "meshes", "materials", "images", "collections", "scenes")
    ]


@pytest.mark.parametrize(("unit", "quarter_turns"), [(1, 0), (0.1, 1)])
def test_the_mesh_stands_in_the_rooms_place_and_glows_as_the_panorama_did(
    scene, lit, unit, quarter_turns
):
    room = lit(unit, quarter_turns)
    room.select_set(True)
    bpy.context.view_layer.objects.active = room
    ops.explore()
    assert (
        list(bpy.context.view_layer.objects.selected),
        bpy.context.view_layer.objects.active,
    ) == ([room], room)
    sets.camera((moved := EYE + np.array([-0.8, 0.9, -0.3])) / unit, panoramic=True)
    seen = sets.render(128, 64, 8)
    want = painted(moved, 64)
    assert np.percentile(np.abs(seen - want), 90) < 0.01
    assert seen.max() == pytest.approx(100, rel=0.01)
    np.testing.assert_allclose(sphere.flux(seen), sphere.flux(painted(moved, 256)), rtol=0.04)
    ops.adjust(exposure=-1)
    np.testing.assert_allclose(sets.render(128, 64, 8), seen / 2, rtol=0.01, atol=1e-4)


def test_it_lights_a_ball_as_the_world_did_and_with_little_noise(scene, lit):
    lit()
    sets.ball(EYE, 0.01)
    sets.camera(EYE + np.array([0, 0, 0.6]), (0, 0, 0)).data.lens = 4000
    before = sets.render(16, 16, 64)
    ops.explore(step_count=0)
    after = sets.render(16, 16, 64)
    assert after.mean() == pytest.approx(before.mean(), rel=0.05)
    assert (after / before).std() < 0.15


def test_the_place_comes_and_goes_with_its_world_and_is_saved(scene, lit, tmp_path):
    room = lit()
    original = scene.world.name
    bpy.data.orphans_purge()
    before = counts()
    ops.explore(step_count=0)
    explorable = scene.world.name
    with pytest.raises(RuntimeError, match="explorable already"):
        ops.explore()
    with pytest.raises(RuntimeError, match="only its sky"):
        ops.generate(prompt="a room", mode="VARY")
    assert (len(scene.objects), room.visible_camera) == (3, False)
    ops.apply(world=original)
    assert (len(scene.objects), room.visible_camera) == (1, True)

    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "place.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "place.blend"))
    ops.apply(world=explorable)
    camera = sets.camera(EYE, panoramic=True)
    assert np.percentile(np.abs(sets.render(64, 32, 4) - painted(EYE, 32)), 80) < 0.02
    bpy.data.batch_remove([camera, bpy.data.images["Render Result"]])
    ops.forget()
    room = bpy.data.objects["Room"]
    assert (counts(), room.visible_camera, room.visible_shadow) == (before, True, True)


def test_the_sky_shows_through_a_window_and_the_artists_mode_is_kept(scene):
    sets.slabs(window=True)
    ops.generate(prompt="a sunny room", seed=1, size=256, quality="DRAFT")
    sets.camera((0, 0, 1.5)).data.lens = 200
    scene.render.film_transparent = False
    before = sets.render(8, 8, 8)
    bpy.ops.object.mode_set(mode="EDIT")
    ops.explore(step_count=1)
    assert bpy.context.object.mode == "EDIT"
    bpy.ops.object.mode_set(mode="OBJECT")
    scene.camera.location = (0.5, 0.4, 1.5)
    np.testing.assert_allclose(sets.render(8, 8, 8), before, rtol=0.05)


def test_with_no_room_and_no_depth_model_it_says_what_is_needed(scene):
    ops.generate(prompt="a beach", seed=1, size=64, quality="DRAFT")
    before = counts(), scene.world
    with pytest.raises(RuntimeError, match=r"needs distances.*depth-anything"):
        ops.explore()
    assert (counts(), scene.world) == before
