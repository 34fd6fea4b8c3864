"""The controls, the sun lamp, the ground and the walls, judged by what Cycles renders."""

import subprocess
import sys
from pathlib import Path

import bpy
import numpy as np
import pytest
import sets
from support import box_distances

from panfusion.formats.export import encode_exr
from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA

pytestmark = pytest.mark.usefixtures("server", "scene")
ops = bpy.ops.panfusion


@pytest.fixture
def paint_world(addon, scene):
    """Replaces the generated panorama with known pixels."""

    def paint(pixels):
        data = encode_exr(pixels, {})
        addon("scene.world").texture(scene.world).image = addon("scene.world").packed_image(
            "Known", data, "0"
        )

    return paint


def generate(prompt="a sunny meadow", **options):
    ops.generate(prompt=prompt, **{"seed": 1, "size": 512, "quality": "DRAFT"} | options)


def middle(picture):
    return picture[12:20, 12:20].mean((0, 1))


def test_rotation_turns_the_world_as_an_object_would_turn_and_takes_keyframes(scene, paint_world):
    generate()
    paint_world(sphere.directions(64) + 1)
    sets.camera((0, 0, 0), (np.pi / 2, 0, 0)).data.lens = 500  # it looks along +Y
    ops.adjust(rotation=0, frame=1)
    ops.adjust(rotation=90, frame=5)
    for frame, shown in ((1, (0, 1, 0)), (5, (1, 0, 0))):
        scene.frame_set(frame)
        np.testing.assert_allclose(sets.render(4, 4, 1).mean((0, 1)) - 1, shown, atol=0.03)


def test_exposure_and_temperature_change_the_light_and_the_background_controls_do_not(paint_world):
    generate()
    stripes = np.broadcast_to(
        0.5 + 0.4 * np.sign(np.sin(np.arange(256) / 2))[:, None], (128, 256, 3)
    )
    paint_world(stripes)
    sets.ball((2.5, 0, 0))
    sets.camera((0, 0, 0))

    def look(**controls):
        ops.adjust(**{"exposure": 0, "temperature": 6500, "background": 1, "blur": 0} | controls)
        picture = sets.render(32, 32, 64)
        return middle(picture), picture[:4].mean(), picture[:4].std()

    ball, background, contrast = look()
    np.testing.assert_allclose(ball, 0.5, rtol=0.04)
    np.testing.assert_allclose(look(exposure=1)[0], 2 * ball, rtol=0.01)
    warm = look(temperature=3200)[0]
    assert warm[0] > 4 * warm[2]
    assert warm @ LUMA == pytest.approx(ball @ LUMA, rel=0.01)
    same, dimmed, blurred = look(background=0.5, blur=0.5)
    np.testing.assert_allclose(same, ball, rtol=0.01)
    assert (dimmed, blurred < contrast / 5) == (pytest.approx(background / 2, rel=0.1), True)


@pytest.mark.parametrize("prompt", ["a sunny meadow", "a beach at sunset"])
def test_the_sun_lamp_leaves_the_light_as_it_was_and_follows_the_controls(scene, prompt):
    generate(prompt)
    sets.ball((0, 0, 0), 1)
    sets.camera((0, 0, 3.2), (0, 0, 0))

    def seen():
        return sets.render(16, 16, 256).reshape(4, 4, 4, 4, 3).mean((1, 3))

    ops.sun_lamp()
    ops.adjust(rotation=70, exposure=0.5, temperature=4500)
    with_lamp = seen()
    lamp = scene.panfusion.sun_lamp
    lamp.data.driver_remove("energy")
    lamp.data.energy = 0
    assert seen().mean() < 0.95 * with_lamp.mean()
    for take_away in (
        lambda: setattr(lamp, "hide_render", True),
        lambda: bpy.data.objects.remove(lamp),
        lambda: ops.sun_lamp(enable=False),
    ):
        take_away()
        np.testing.assert_allclose(seen(), with_lamp, rtol=0.05, atol=0.01)
        if scene.panfusion.sun_lamp:
            lamp.hide_render = False
            bpy.context.view_layer.update()


def test_an_overcast_sky_has_no_sun_and_a_new_world_keeps_the_lamp_and_the_look(addon, scene):
    generate("an overcast meadow")
    with pytest.raises(RuntimeError, match="No sun"):
        ops.sun_lamp()
    generate()
    ops.sun_lamp()
    ops.ground()
    ops.adjust(exposure=-1, rotation=30)
    generate(seed=2)
    controls = addon("scene.controls").sockets(scene.world)
    assert [controls[name].default_value for name in ("exposure", "rotation", "ground")] == [
        -1,
        0,
        1,
    ]
    assert sorted(thing.type for thing in scene.objects) == ["LIGHT", "MESH"]
    ops.restore()
    assert (len(bpy.data.objects), len(bpy.data.lights), scene.world) == (0, 0, None)


def test_the_ground_stays_put_as_the_camera_moves_and_catches_a_shadow(scene, paint_world):
    generate()
    ops.ground()
    ops.adjust(height=2)
    eye = sets.camera((0, 0, 12), (0, 0, 0))
    plain = sets.render(48, 48, 64) @ LUMA
    sets.ball((0, 0, 0.8)).visible_camera = False
    assert (sets.render(48, 48, 64) @ LUMA / plain).min() < 0.6

    rays = sphere.directions(256)
    # Each pixel holds its own place on the ground.
    paint_world((rays * 2 / np.abs(rays[..., 2:])).clip(-9, 9) + 10)
    scene.panfusion.shadow_catcher.hide_render = True
    eye.data.lens = 2000
    for x, y, z in ((1, 2, 5), (-3, 0.5, 0.5)):
        eye.location = (x, y, z)
        np.testing.assert_allclose(sets.render(4, 4, 1).mean((0, 1))[:2] - 10, (x, y), atol=0.05)


def test_projected_walls_have_the_right_parallax_also_in_reflections(scene, paint_world, tmp_path):
    room = sets.shell()
    generate("a hall")
    # Each pixel holds its own place on the walls.
    paint_world(
        (sphere.directions(256) * box_distances(256, (-2, -3, -1.5), (3, 2, 1.3))[..., None] + 4)
        / 2
    )
    ops.project()
    eye = sets.camera((1, -2, 0.5))
    eye.data.lens = 2000
    np.testing.assert_allclose(sets.render(4, 4, 1).mean((0, 1)) * 2 - 4, (3, -2, -1), atol=0.05)
    sets.ball((2, -2, 0.5), 0.4, mirror=True)
    before = sets.render(4, 4, 64)
    np.testing.assert_allclose(before.mean((0, 1)) * 2 - 4, (-2, -2, -1), atol=0.15)

    ops.adjust(exposure=1)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "walls.blend"))
    script = (
        "import bpy, sys, sets; bpy.ops.wm.open_mainfile(filepath=sys.argv[1], use_scripts=False); "
    )
    script += "print('mean', sets.render(4, 4, 64).mean())"
    command = [sys.executable, "-c", script, tmp_path / "walls.blend"]
    said = subprocess.run(
        command, cwd=Path(sets.__file__).parent, capture_output=True, text=True, check=True
    ).stdout
    assert float(said.split("mean ")[1].split()[0]) == pytest.approx(2 * before.mean(), rel=0.02)

    ops.restore()
    assert (list(room.modifiers), room.visible_glossy, room.visible_shadow) == ([], True, True)
    assert "PanFusion Walls" not in bpy.data.materials
