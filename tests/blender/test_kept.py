"""A scene renders the same after saving, work in one scene leaves the others alone, and the
artist's edits last.
"""

import ctypes
import json
import sys
from ctypes.util import find_library
from dataclasses import asdict

import bpy
import numpy as np
import pytest
import sets

from panfusion.formats.export import encode_exr
from panfusion.hdr.lights import main_light
from panfusion.imaging import sphere

pytestmark = pytest.mark.usefixtures("server", "scene")
ops = bpy.ops.panfusion


def generate(prompt="a sunny meadow", **options):
    ops.generate(prompt=prompt, **{"seed": 1, "size": 256, "quality": "DRAFT"} | options)


def seen(samples=64):
    return sets.render(16, 16, samples).mean((0, 1))


def like(colour, rel=0.002):
    return pytest.approx(colour, rel=rel, abs=1e-4)


def reopen(tmp_path):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "scene.blend"))


def go_to(scene):
    bpy.context.window.scene = scene
    return scene


def ball_outdoors():
    sets.ball((0, 0, 1), 1)
    sets.camera((0, 0, 4.2), (0, 0, 0))


@pytest.mark.parametrize(
    "way", ["instance", "furnished instance", "collection", "objects", "override"]
)
def test_a_linked_room_is_lit_after_reopening_and_restore_puts_it_back(scene, tmp_path, way):
    walls = sets.slabs()
    walls[0].visible_volume_scatter = False
    holder = sets.instance(
        walls + (sets.props()[:1] if way == "furnished instance" else []), tmp_path / "flat.blend"
    )
    flat = holder.instance_collection
    if way == "override":
        flat.override_hierarchy_create(scene, bpy.context.view_layer)
    elif way == "collection":
        scene.collection.children.link(flat)
    elif way == "objects":
        for wall in flat.objects:
            scene.collection.objects.link(wall)
    if "instance" not in way:
        bpy.data.objects.remove(holder)
    sets.ball((1.5, 0, 1.5), 0.3)
    sets.camera((0, 0, 1.5))

    def state():
        things = (one for one in bpy.data.objects if "panfusion_helper" not in one)
        return sorted(
            (one.name_full, one.visible_shadow, one.visible_volume_scatter) for one in things
        )

    before = state()
    generate("a hall", room_use="PAINT")
    for projected in (True, False):
        ops.project(enable=projected)
        lit = seen(16)
        reopen(tmp_path)
        assert (seen(16), lit.mean() > 0.05) == (like(lit), True)
    ops.restore()
    reopen(tmp_path)
    assert state() == before
    ops.apply(world="a hall")
    assert seen(16) == like(lit, 0.02)


def test_an_override_that_the_artist_has_worked_on_stays(scene, tmp_path):
    sets.instance([sets.shell()], tmp_path / "flat.blend")
    generate("a hall")
    bpy.data.objects["Room", None].location.z = 0.1
    ops.restore()
    reopen(tmp_path)
    room = bpy.data.objects["Holder"].instance_collection.objects[0]
    assert (room.location.z, room.visible_shadow) == (pytest.approx(0.1), True)


@pytest.mark.parametrize("copy", ["LINK_COPY", "FULL_COPY"])
def test_work_in_a_copy_of_the_scene_leaves_its_sun_and_its_ground_alone(scene, copy):
    ball_outdoors()
    scene.camera.location.z = 9
    generate()
    ops.sun_lamp()
    ops.ground()
    first = seen()
    bpy.ops.scene.new(type=copy)
    second = bpy.context.scene
    assert seen() == like(first)
    for work in (
        lambda: ops.ground(enable=False),
        lambda: generate("a beach at sunset"),
        lambda: ops.apply(world=scene.world.name),
        lambda: ops.sun_lamp(enable=False),
        ops.restore,
    ):
        go_to(second)
        work()
        assert sum(one.type == "LIGHT" for one in second.objects) <= 1
        go_to(scene)
        assert seen() == like(first)


def test_scenes_that_share_their_walls_each_keep_their_own_room(scene, tmp_path):
    room = sets.shell()
    sets.ball((1.5, 0, 1.5), 0.3)
    sets.camera((0, 0, 1.5))
    scene.world = bpy.data.worlds.new("Mine")
    renders = {"Scene": seen(16)}
    walls = {}
    for name, prompt in (
        ("Red", "a hall with red walls"),
        ("Blue", "a hall with blue walls"),
        ("Plain", None),
    ):
        bpy.ops.scene.new(type="LINK_COPY")
        bpy.context.scene.name = name
        generate(prompt) if prompt else ops.project(enable=False)
        pixels = sets.render(16, 16, 16)
        renders[name] = pixels.mean((0, 1))
        walls[name] = pixels[pixels.max(-1) < 1].mean(0)  # a window in view outshines them
    assert walls["Red"][0] > walls["Red"][2] and walls["Blue"][2] > walls["Blue"][0]
    reopen(tmp_path)
    for name in ("Scene", "Red", "Blue", "Plain"):
        go_to(bpy.data.scenes[name])
        assert seen(16) == like(renders[name], 0.002 if name != "Plain" else 0.1), name
    for name in ("Blue", "Plain", "Red"):
        go_to(bpy.data.scenes[name])
        ops.restore()
    room = bpy.data.objects["Room"]
    assert (room.animation_data, list(room.modifiers), room.visible_shadow, list(room.keys())) == (
        None,
        [],
        True,
        [],
    )


def test_the_sun_is_there_once_wherever_the_world_or_the_lamp_goes(scene, tmp_path):
    ball_outdoors()
    generate()
    want = like(seen(256), 0.03)
    ops.sun_lamp()
    source = scene.world
    lamp = scene.panfusion.sun_lamp
    scene.collection.children.link(lights := bpy.data.collections.new("Lights"))
    scene.collection.objects.unlink(lamp)
    lights.objects.link(lamp)
    lamp.name = 'My "sun"'
    assert seen(256) == want
    assert lamp.evaluated_get(bpy.context.evaluated_depsgraph_get()).data.energy > 1
    for owner, switch in (
        (lights, "hide_render"),
        (bpy.context.view_layer.layer_collection.children[0], "exclude"),
    ):
        setattr(owner, switch, True)
        assert seen(256) == want
        assert switch == "hide_render" or lamp.data.energy == 0  # the viewport follows too
        setattr(owner, switch, False)

    go_to(bpy.data.scenes.new("Second")).world = bpy.data.worlds.new("Misty")
    bpy.context.scene.world.mist_settings.depth = 77
    ball_outdoors()
    ops.apply(world=source.name)
    assert source.mist_settings.depth != 77  # it is the first scene's too
    assert seen(256) == want
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "library.blend"))
    for link in (False, True):
        bpy.ops.wm.read_homefile(use_empty=True)
        ball_outdoors()
        with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=link) as (_, wanted):
            wanted.worlds = ["a sunny meadow"]
        bpy.context.scene.world = wanted.worlds[0]
        assert seen(256) == want


def test_the_artists_edits_to_the_lamp_and_the_catcher_last(scene, tmp_path):
    ball_outdoors()
    generate()
    ops.sun_lamp()
    ops.ground()
    lamp = scene.panfusion.sun_lamp
    catcher = scene.panfusion.shadow_catcher
    lamp.name = "Key"
    lamp.data.angle = 0.25
    lamp.keyframe_insert("hide_render", frame=7)
    lamp.light_linking.receiver_collection = bpy.data.collections.new("Hero")
    catcher.data.vertices[0].co.z = 0.5
    generate("a beach at sunset")
    assert (scene.objects["Key"], scene.panfusion.shadow_catcher) == (lamp, catcher)

    generate("an overcast meadow")
    ops.restore()
    assert sorted(one.name for one in scene.objects) == ["Camera", "Sphere"]
    reopen(tmp_path)
    ops.apply(world="a beach at sunset")
    ops.sun_lamp()
    ops.ground()
    scene = bpy.context.scene
    lamp = scene.objects["Key"]
    assert (lamp.data.angle, lamp.light_linking.receiver_collection.name) == (0.25, "Hero")
    assert lamp.animation_data.action.frame_range[0] == 7
    assert scene.objects["PanFusion Ground"].data.vertices[0].co.z == 0.5
    shining = lamp.evaluated_get(bpy.context.evaluated_depsgraph_get()).matrix_world.col[2][:3]
    np.testing.assert_allclose(
        shining, json.loads(scene.world["panfusion"]["light"])["direction"], atol=1e-3
    )


def test_the_command_renders_a_still_from_a_scene_whose_output_is_a_video(addon, scene, tmp_path):
    sets.camera((0, 0, 1))
    scene.render.engine = "CYCLES"
    scene.cycles.samples = 1
    scene.render.resolution_percentage = 1
    output = scene.render.image_settings
    if bpy.app.version >= (5, 0):
        output.media_type = "VIDEO"
    output.file_format = "FFMPEG"
    assert addon("command").main(["render", str(tmp_path / "a.png")]) == 0
    assert ([path.name for path in tmp_path.iterdir()], output.file_format) == (["a.png"], "FFMPEG")
    if bpy.app.version >= (5, 0):
        output.media_type = "IMAGE"
    output.file_format = "PNG"
    output.color_mode = "RGBA"
    output.color_depth = "16"
    assert addon("command").main(["render", str(tmp_path / "a.jpg")]) == 0
    assert (output.file_format, output.color_mode, output.color_depth) == ("PNG", "RGBA", "16")


def test_saving_over_a_private_file_keeps_it_private(tmp_path):
    generate()
    (path := tmp_path / "sky.exr").touch(0o600)
    ops.save_exr(filepath=str(path))
    assert (path.stat().st_mode & 0o777, path.stat().st_size > 1000) == (0o600, True)


@pytest.mark.skipif(
    sys.platform == "linux" and not find_library("EGL_mesa"), reason="needs Mesa's EGL"
)
def test_eevee_keeps_a_sun_that_is_too_bright_for_a_half_float(addon, scene):
    radiance = np.full((512, 1024, 3), 0.2, np.float32)
    radiance[128, 170] = 20 / sphere.solid_angles(512)[128]
    header = {"light": json.dumps(asdict(main_light(radiance)))}
    scene.world = addon("scene.world").create(encode_exr(radiance, {}), "0", header, {})
    ball_outdoors()
    scene.world.cycles.sampling_method = "MANUAL"
    scene.world.cycles.sample_map_resolution = 4096  # for so small a sun
    scene.world.node_tree.get_output_node("CYCLES").inputs[0].links[0].from_node.inputs[
        1
    ].default_value = 0.5
    assert sets.render(16, 16, 4, sets.EEVEE).mean((0, 1)) == like(seen(), 0.05)


def test_a_linked_room_keeps_its_settings_in_every_view_layer(scene, tmp_path):
    holder = sets.instance([sets.shell()], tmp_path / "flat.blend")
    scene.collection.children.link(holder.instance_collection)
    bpy.data.objects.remove(holder)
    switches = ("exclude", "holdout", "indirect_only")
    for switch in switches:
        setattr(scene.view_layers.new(switch).layer_collection.children[0], switch, True)
    scene.objects["Room"].hide_set(True)
    for work in (lambda: generate("a hall"), ops.restore):
        work()
        assert all(
            getattr(scene.view_layers[one].layer_collection.children["Flat"], one)
            for one in switches
        )
        assert scene.objects["Room"].hide_get()


def test_a_world_finds_its_walls_again_after_they_were_renamed_or_copied(scene):
    walls = sets.slabs()
    generate("a hall")
    ops.restore()
    walls[0].name = "Feature Wall"
    bpy.ops.scene.new(type="FULL_COPY")
    for one in (bpy.context.scene, scene):
        go_to(one)
        ops.apply(world="a hall")
        assert len(one.panfusion.stand_ins) == 6
        assert all(entry.object.name in one.objects for entry in one.panfusion.stand_ins)


def test_an_appended_world_lets_its_sun_through_the_same_rooms_glass(tmp_path):
    sets.finished_room()
    generate("a sunlit room")
    want = seen()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "lit.blend"))
    bpy.ops.wm.read_homefile(use_empty=True)
    sets.finished_room()
    with bpy.data.libraries.load(str(tmp_path / "lit.blend")) as (_, wanted):
        wanted.worlds = ["a sunlit room"]
    ops.apply(world="a sunlit room")
    assert seen() == like(want, 0.03)


def test_a_catcher_in_a_collection_that_scenes_share_goes_from_one_alone(scene):
    ball_outdoors()
    scene.camera.location.z = 12
    generate()
    without = seen()
    ops.ground()
    scene.collection.children.link(mine := bpy.data.collections.new("Mine"))
    scene.collection.objects.unlink(scene.panfusion.shadow_catcher)
    mine.objects.link(scene.panfusion.shadow_catcher)
    with_ground = seen()
    bpy.ops.scene.new(type="LINK_COPY")
    for enable, want in ((False, without), (True, with_ground), (False, without)):
        ops.ground(enable=enable)
        assert seen() == like(want)
    go_to(scene)
    assert seen() == like(with_ground)


def test_the_artists_own_objects_among_the_lamps_stay_in_the_scene(scene):
    sets.shell()
    generate("a hall at night")
    scene.collection.children["PanFusion Lamps"].objects.link(bpy.data.objects.new("Mine", None))
    ops.restore()
    assert sorted(scene.objects.keys()) == ["Mine", "Room"]


def test_deleting_a_world_breaks_nothing_that_followed_it(scene, tmp_path):
    generate()
    ops.sun_lamp()
    ops.ground()
    scene.panfusion.sun_lamp.name = "Key"
    scene.collection.objects.link(duplicate := scene.panfusion.shadow_catcher.copy())
    bpy.ops.scene.new(type="LINK_COPY")
    with pytest.raises(RuntimeError, match="The scene 'Scene' uses"):
        ops.forget()
    bpy.data.scenes.remove(bpy.context.scene)
    go_to(scene)
    generate("an overcast meadow")
    ops.forget(world="a sunny meadow")
    scene.frame_set(2)
    assert tuple(duplicate.scale) == (30, 30, 30)
    generate("a beach at sunset")
    ops.sun_lamp()
    ops.adjust(exposure=1)
    assert scene.objects["Key"].data.energy > 1


def test_helpers_that_were_not_edited_leave_nothing_behind_even_after_reopening(tmp_path):
    generate()
    ops.sun_lamp()
    ops.ground()
    reopen(tmp_path)
    generate(seed=2)
    ops.restore()
    assert (len(bpy.data.objects), len(bpy.data.lights), len(bpy.data.meshes)) == (0, 0, 0)


def test_a_lit_room_has_no_dependency_cycle(capfd):
    sets.slabs(window=True)
    generate("a sunlit room", room_use="LIGHT")
    bpy.context.view_layer.update()
    ctypes.CDLL(None).fflush(None)
    assert "cycle" not in "".join(capfd.readouterr())
