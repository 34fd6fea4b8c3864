"""Thumbnails, editing, the history, and files from earlier releases."""

import runpy
from pathlib import Path

import bpy
import numpy as np
import pytest
import sets
from PIL import Image
from support import ROOT, encoded, read_exr

from panfusion.imaging.color import to_srgb8

pytestmark = pytest.mark.usefixtures("server", "scene")
ops = bpy.ops.panfusion


def generate(prompt="a sunny meadow", **options):
    ops.generate(prompt=prompt, **{"seed": 1, "size": 256, "quality": "DRAFT"} | options)
    return bpy.context.scene.world and sets.pixels(sets.hdri())


def test_several_seeds_come_as_thumbnails_and_the_picked_one_is_finished(addon, scene):
    sets.shell()
    assert generate("a kitchen", count=3, seed=7, size=512) is None
    pictures = [
        addon("activity").activity.pictures[f"draft {index}"].astype(int) for index in range(3)
    ]
    ops.pick(index=1)
    finished = to_srgb8(sets.pixels(sets.hdri()))
    assert (finished.shape, scene.panfusion.seed) == ((256, 512, 3), 8)
    errors = [np.abs(finished[::2, ::2] - picture).mean() for picture in pictures]
    assert errors[1] < 4 < min(errors[0], errors[2])


def test_the_distance_map_can_be_seen_first(addon, scene):
    sets.slabs(window=True)
    ops.show_room()
    picture = addon("activity").activity.pictures["room"]
    assert picture[128, 256].tolist() == [70, 130, 220]
    assert picture[0, 0, 0] > picture[128, 384, 0]  # the ceiling is nearer than the wall
    assert scene.world is None


def test_a_viewpoint_outside_the_room_is_said_to_be(addon, scene):
    sets.shell()
    scene.cursor.location.x = 20
    generate()
    assert "outside the room" in addon("activity").activity.note


def test_repainting_changes_what_the_camera_sees_or_what_is_painted_white(scene):
    before = generate()
    ops.adjust(rotation=90)
    sets.camera((0, 0, 0)).data.lens = 25  # along +X, where the panorama's -Y now is
    changed = (generate("a city", mode="REPAINT", seed=2) != before).any(-1)
    assert np.flatnonzero(changed.any(0)).mean() == pytest.approx(192, abs=2)
    assert 0.02 < changed.mean() < 0.08

    before = sets.pixels(sets.hdri())
    ops.new_mask()
    with pytest.raises(RuntimeError, match="marks nothing"):
        generate(mode="REPAINT")
    strokes = np.array(scene.panfusion.mask.pixels, np.float32).reshape(512, 1024, 4)
    strokes[256:, :256] = 1  # the upper left
    scene.panfusion.mask.pixels.foreach_set(strokes.ravel())
    changed = (generate("a forest", mode="REPAINT") != before).any(-1)
    assert changed[:64, :64].mean() > 0.9
    assert changed.sum() == changed[:64, :64].sum()


def test_a_variation_is_near_the_world_that_it_starts_from():
    before = generate("a kitchen").clip(0, 1)
    varied = generate("a kitchen", strength=0.3, seed=2)
    new = generate("a kitchen", seed=2)
    assert (
        0 < np.abs(varied.clip(0, 1) - before).mean() < np.abs(new.clip(0, 1) - before).mean() / 2
    )


def test_a_panorama_from_a_photo_matches_it_through_the_camera(tmp_path):
    y, x = np.mgrid[:48, :72]
    photo = np.dstack([60 + 2 * x, 60 + 3 * y, 120 + 60 * np.sin(x / 6)]).astype(np.uint8)
    (tmp_path / "plate é.png").write_bytes(encoded(photo))
    sets.camera((0, 0, 1), (np.radians(100), 0, 0.8)).data.lens = 28
    bpy.context.scene.render.resolution_x = 72
    bpy.context.scene.render.resolution_y = 48
    generate(photo=bpy.data.images.load(str(tmp_path / "plate é.png")).name, size=1024)
    assert np.abs(to_srgb8(sets.render(72, 48, 16)).astype(int) - photo).mean() < 2


def test_the_history_is_kept_with_the_file(scene, tmp_path):
    room = sets.shell()
    first = generate("a hall", style="NIGHT", negative_prompt="fog", seed=4)
    generate("a beach", room="NONE")
    bpy.context.preferences.addons[sets.MODULE].preferences.token = secret = "a-token-of-mine"
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "kept.blend"), compress=False)
    ops.use_backend()
    assert room.visible_shadow
    assert secret.encode() not in (tmp_path / "kept.blend").read_bytes()

    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "kept.blend"))
    scene = bpy.context.scene
    hall = bpy.data.worlds["a hall"]
    ops.mark_asset(world="a hall")
    assert (hall.asset_data.description, hall.asset_data.license) == ("a hall", "Apache 2.0")
    assert tuple(hall.preview.image_size) == (256, 128)
    assert np.std(hall.preview.image_pixels_float[:][::4]) > 0.02
    ops.apply(world="a hall")
    assert (scene.world, scene.objects["Room"].visible_shadow) == (hall, False)
    ops.save_exr(filepath="//hall.exr")
    pixels, header = read_exr((tmp_path / "hall.exr").read_bytes())
    assert header["panfusion:prompt"] == "a hall, at night, lit by lamps"
    np.testing.assert_array_equal(pixels, first)

    ops.reuse()
    ops.forget()
    assert ([world.name for world in bpy.data.worlds], len(bpy.data.images)) == (["a beach"], 1)
    ops.generate()
    np.testing.assert_array_equal(sets.pixels(sets.hdri()), first)


def test_a_file_from_0_1_0_opens_whole_though_its_world_has_no_controls():
    bpy.ops.wm.open_mainfile(filepath=str(Path(__file__).with_name("0.1.0.blend")))
    scene = bpy.context.scene
    assert (scene.panfusion.prompt, scene.panfusion.seed, scene.panfusion.size) == (
        "a hall with green walls",
        3,
        64,
    )
    old = scene.world.name
    before = sets.render()
    with pytest.raises(RuntimeError, match="Generate it again"):
        ops.adjust(exposure=1)
    ops.reuse()
    generate("a hall", room_use="PAINT")
    ops.ground()
    ops.apply(world=old)
    assert before.mean() > 0.05
    np.testing.assert_allclose(sets.render().mean((0, 1)), before.mean((0, 1)), rtol=0.02)
    ops.restore()
    assert (scene.world.name, scene.objects["Room"].visible_shadow) == ("Mine", True)


def test_a_file_from_0_3_0_renders_as_it_did_and_takes_new_worlds_beside_its_own():
    bpy.ops.wm.open_mainfile(filepath=str(Path(__file__).with_name("0.3.0.blend")))
    scene = bpy.context.scene
    old = bpy.context.scene.world
    as_saved = pytest.approx(list(scene["rendered"]), rel=0.01)
    assert sets.render(samples=64).mean((0, 1)) == as_saved
    generate("a sunlit room", room_use="LIGHT")
    assert scene.objects["Room"].visible_shadow
    ops.apply(world=old.name)
    ops.sun_lamp()
    ops.project(enable=False)
    assert sets.render(samples=64).mean((0, 1)) == as_saved
    ops.project()
    ops.restore()
    assert (scene.world.name, scene.objects["Room"].visible_shadow) == ("Mine", True)


def test_the_batch_example_renders_one_picture_for_each_prompt(scene, tmp_path, monkeypatch):
    sets.camera((0, 0, 1))
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 1
    scene.render.resolution_percentage = 2
    (tmp_path / "prompts.txt").write_text(
        "a sunny meadow\r\n\r\na forest / at night\r\n", "utf-8-sig"
    )
    monkeypatch.setattr(
        "sys.argv", ["blender", "--", str(tmp_path / "prompts.txt"), str(tmp_path / "out")]
    )
    runpy.run_path(str(ROOT / "examples/render_prompts.py"), run_name="__main__")
    day, night = (
        np.mean(Image.open(path).convert("L")) for path in sorted(tmp_path.glob("out/*.png"))
    )
    assert day > 3 * night
    assert (len(list(tmp_path.glob("out/*.exr"))), len(bpy.data.worlds)) == (2, 0)


def test_the_command_runs_steps_and_fails_with_a_status(addon, scene, tmp_path, capsys):
    sets.camera((0, 0, 1))
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 1
    scene.render.resolution_percentage = 2
    steps = [
        "generate",
        "a sunny meadow",
        "--size",
        "64",
        "--quality",
        "draft",
        "+",
        "sun-lamp",
        "+",
    ]
    steps += [
        "adjust",
        "--exposure",
        "-1",
        "+",
        "render",
        tmp_path / "a.png",
        "+",
        "save",
        tmp_path / "a.blend",
    ]
    main = addon("command").main
    assert main([*map(str, steps), "+", "nonsense"]) == 2
    assert scene.world is None
    assert main(list(map(str, steps))) == 0
    assert (scene.panfusion.sun_lamp.type, sorted(path.name for path in tmp_path.iterdir())) == (
        "LIGHT",
        ["a.blend", "a.png"],
    )
    assert main(["project"]) == 1
    assert "panfusion: There are no walls" in capsys.readouterr().err
