"""Rooms that are lit through their own windows, judged by what Cycles renders."""

import subprocess
import sys

import bpy
import numpy as np
import pytest
import sets

from panfusion.imaging.color import LUMA

pytestmark = pytest.mark.usefixtures("server", "scene")
ops = bpy.ops.panfusion


def generate(prompt="a sunlit living room", **options):
    ops.generate(prompt=prompt, **{"seed": 1, "size": 256, "quality": "DRAFT"} | options)
    return bpy.context.scene.world["panfusion"]


def picture(samples=32):
    return sets.render(48, 27, samples)


def stops_from_grey():
    return np.log2(np.median(picture(64) @ LUMA) / 0.18) + bpy.context.scene.view_settings.exposure


def sun_patch():
    """The share of the picture that is far brighter than middle grey for the sun's direct light
    alone.
    """
    scene = bpy.context.scene
    lamp = scene.panfusion.sun_lamp
    bounces = scene.cycles.diffuse_bounces
    scene.cycles.diffuse_bounces = 0
    lamp.visible_diffuse = False
    without = picture(8)
    lamp.visible_diffuse = True
    patch = np.mean((picture(8) - without) @ LUMA > 0.5)
    scene.cycles.diffuse_bounces = bounces
    return patch


def lamps(*, portals=False):
    ours = [
        one for one in bpy.context.scene.objects if one.type == "LIGHT" and one.data.type != "SUN"
    ]
    return [
        one for one in ours if one.data.cycles.is_portal == portals and "panfusion_helper" in one
    ]


def state():
    """All that Restore must put back."""
    scene = bpy.context.scene
    things = {
        one.name: (one.visible_shadow, one.visible_diffuse, len(one.modifiers))
        for one in scene.objects
    }
    links = {
        material.name: [
            (link.from_node.name, link.to_node.name) for link in material.node_tree.links
        ]
        + list(material.node_tree.nodes.keys())
        for material in bpy.data.materials
    }
    return things, links, scene.world and scene.world.name, list(scene.collection.children)


def test_each_seed_puts_a_sun_patch_somewhere_else_in_a_well_exposed_room(scene):
    room = sets.finished_room()
    directions = set()
    for seed in (1, 2, 3):
        assert generate(seed=seed)["use"] == "LIGHT"
        assert sun_patch() > 0.02
        assert abs(stops_from_grey()) < 1
        directions.add(tuple(np.round(scene.panfusion.sun_lamp.matrix_world.col[2], 1)))
    assert len(directions) == 3
    assert all(thing.visible_shadow and thing.visible_diffuse for thing in room)
    assert (scene.view_settings.exposure, scene.panfusion.sun_lamp.data.angle < np.radians(3)) == (
        0,
        True,
    )


def test_the_portal_fills_the_window_and_lessens_the_noise(scene):
    sets.finished_room()
    generate("an overcast room")
    (portal,) = lamps(portals=True)
    np.testing.assert_allclose(portal.location, (3, 0, 1.55), atol=0.06)
    np.testing.assert_allclose((portal.data.size, portal.data.size_y), (2, 1.3), atol=0.16)
    np.testing.assert_allclose(portal.rotation_euler.to_matrix().col[2], (1, 0, 0), atol=1e-3)
    assert (scene.panfusion.sun_lamp, lamps()) == (None, [])
    assert abs(stops_from_grey()) < 1

    def noise():
        scene.cycles.seed = 1
        first = picture(8)
        scene.cycles.seed = 2
        return np.abs(first - picture(8)).mean()

    with_portal = noise()
    portal.hide_render = True
    assert with_portal < 0.7 * noise()


@pytest.mark.parametrize("way", ["joined", "linked", "in centimetres"])
def test_the_sun_passes_the_glass_however_the_room_is_built(scene, tmp_path, way):
    room = sets.finished_room()
    if way == "joined":
        sets.join(room)
    elif way == "linked":
        sets.instance(room, tmp_path / "flat.blend")
    else:
        sets.instance(room).scale = (100,) * 3
        scene.unit_settings.scale_length = 0.01
        scene.camera.data.clip_end = 1e4
        scene.camera.location *= 100
    generate()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "lit.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "lit.blend"))
    assert sun_patch() > 0.02
    assert abs(stops_from_grey()) < 1


def test_the_exposure_allows_for_the_view_settings_dark_textures_and_the_artists_lamps(scene):
    sets.finished_room()
    tree = bpy.data.materials["Cream"].node_tree
    image = bpy.data.images.new("Dark", 8, 8)
    image.generated_color = (0.25, 0.22, 0.2, 1)
    (texture := tree.nodes.new("ShaderNodeTexImage")).image = image
    tree.links.new(texture.outputs[0], tree.nodes["Principled BSDF"].inputs["Base Color"])
    scene.view_settings.exposure = 2
    (own := sets.link("Mine", bpy.data.lights.new("Mine", "POINT"))).location = (0, 0, 2)
    own.data.energy = 150
    generate("an overcast room")
    assert abs(stops_from_grey()) < 0.7
    assert (scene.view_settings.exposure, own.data.energy, own.hide_render) == (2, 150, False)


@pytest.mark.parametrize("modelled", [False, True])
def test_a_lawn_does_not_turn_the_ceiling_green(scene, modelled):
    sets.finished_room()
    if modelled:
        sets.dress(
            [sets.block((-50, -50, -1), (50, 50, -0.3))],
            sets.material("Grass", Base_Color=(0.1, 0.3, 0.03, 1)),
        )
    generate(outside="a sunny meadow")
    sets.camera((2, 0, 1.5), (np.pi, 0, 0))
    red, green, blue = sets.render(8, 8, 256).mean((0, 1))
    assert green < 1.06 * (red + blue) / 2
    # And yet the lawn is green, through the window.
    sets.camera((0, 0, 2.3), (1.35, 0, -np.pi / 2)).data.lens = 300
    red, green, blue = sets.render(8, 8, 16).mean((0, 1))
    assert green > 1.4 * (red + blue) / 2


def test_the_view_through_the_glass_is_brought_down_apart_from_the_light(addon):
    sets.finished_room()
    generate("an overcast room")

    def view_and_floor():
        sets.camera((0, 0, 1.5), (1.7, 0, -np.pi / 2)).data.lens = 300
        view = sets.render(8, 8, 32).mean()
        sets.camera((1.5, 0, 1.5), (0, 0, 0))
        return np.array([view, sets.render(8, 8, 64).mean()])

    before = view_and_floor()
    ops.adjust(background=0.25)
    np.testing.assert_allclose(view_and_floor() / before, (0.25, 1), atol=0.04)
    with pytest.raises(RuntimeError, match="must be a number"):
        ops.adjust(background=float("nan"))
    generate(room_use="PAINT")
    assert addon("scene.controls").sockets(bpy.context.scene.world)["background"].default_value == 1


@pytest.mark.parametrize(
    ("prompt", "window"), [("a living room at night", True), ("a bright kitchen", False)]
)
def test_by_night_or_with_no_opening_the_painted_lights_become_lamps(prompt, window):
    sets.finished_room(window=window)
    for seed in (1, 2):
        generate(prompt, seed=seed)
        places = np.array([lamp.location for lamp in lamps()])
        assert len(places) and (places > (-2, -3, 0)).all() and (places < (3, 2, sets.HEIGHT)).all()
        assert abs(stops_from_grey()) < 1
    before = picture()
    assert (before[..., 0].mean() > 1.3 * before[..., 2].mean()) == window
    ops.adjust(exposure=1)
    assert np.median(picture()) == pytest.approx(2 * np.median(before), rel=0.05)


def test_the_outside_follows_the_prompt_until_the_artist_changes_it(scene):
    sets.finished_room()
    options = scene.panfusion
    generate("a loft overlooking the sea at sunset")
    assert options.outside == "a shore at sunset"
    generate("a rainy bedroom")
    assert options.outside == "a garden with trees by day in the rain"
    assert (
        generate("a sunny room", outside="a desert")["outside"]
        == "a desert by day under a clear sky"
    )
    options.outside = "a pine forest"
    assert (
        generate("a room at sunset")["outside"]
        == options.outside + " at sunset"
        == "a pine forest at sunset"
    )


def test_automatic_lights_a_set_and_paints_a_blockout_and_either_can_be_asked_for(scene):
    walls = sets.slabs(window=True)
    sets.camera((0, 0, 1.5))
    assert "blockout" in generate()["summary"]
    assert generate(room_use="LIGHT")["use"] == "LIGHT"
    assert walls[0].visible_shadow
    sets.props(), sets.ball((1, -2, 0.5)), sets.ball((-1, 1, 0.5))
    assert generate()["summary"].startswith("Lit the room, as it is furnished")
    with pytest.raises(RuntimeError, match="Only a painted room"):
        ops.explore()
    for options in ({"room_use": "PAINT"}, {"let_light_through": True}):
        assert generate(**options)["use"] == "PAINT"
        assert not walls[0].visible_shadow
    generate(let_light_through=False)
    assert walls[0].visible_shadow


def test_from_outside_the_house_casts_its_shadow(scene):
    room = sets.finished_room()
    sets.block((-60, -60, -1), (60, 60, -0.2), "Ground")
    sets.camera((16, -12, 2), (np.pi / 2, 0, 0.93))
    assert generate()["use"] == "EXTERIOR"
    assert all(thing.visible_shadow for thing in room)
    assert not lamps(portals=True)
    sets.camera((0, 0, 40), (0, 0, 0))
    ground = sets.render(48, 48, 16) @ LUMA
    assert 0.005 < np.mean(ground < 0.5 * np.median(ground)) < 0.3


def test_by_night_a_house_has_glowing_windows():
    sets.finished_room()
    sets.camera((14, 0, 1.5), (np.pi / 2, 0, np.pi / 2)).data.lens = 100
    assert generate("a house at night")["use"] == "EXTERIOR"
    front = sets.render(32, 16, 64) @ LUMA
    assert front[6:10, 12:20].mean() > 4 * front[6:10, :4].mean() > 0.02


def test_a_cutaway_that_the_camera_looks_into_is_a_room(scene):
    pieces = [((3, -3, 0), (3.2, 2, 2.8)), ((-2, 2, 0), (3, 2.2, 2.8)), ((-2, -3, -0.1), (3, 2, 0))]
    sets.dress(
        [sets.block(*ends) for ends in pieces], sets.material("Blue", Base_Color=(0.3, 0.4, 0.6, 1))
    )
    sets.camera((-7, -8, 5), (1.2, 0, -0.78))
    assert generate()["use"] == "LIGHT"


def test_furniture_on_the_open_side_of_a_cutaway_counts_and_lamps_that_overexpose_it_are_named():
    for ends in [
        ((3, -3, 0), (3.2, 2, 2.8)),
        ((-2, 2, 0), (3, 2.2, 2.8)),
        ((-2, -3, -0.1), (3, 2, 0)),
    ]:
        sets.block(*ends)
    for x in np.linspace(-1.8, 1.7, 6):
        sets.block((x, -2.9, 0.5), (x + 0.5, -2.4, 1.6))
    sets.camera((-7, -4, 5), (1.2, 0, -1.1))
    (own := sets.link("Mine", bpy.data.lights.new("Mine", "POINT"))).location = (0, 0, 2.5)
    own.data.energy = 2000
    summary = generate()["summary"]
    assert "as it is furnished" in summary
    assert "Your own lamps alone overexpose it" in summary


def test_a_variation_keeps_the_room_lit_and_its_sun_in_place(scene):
    sets.finished_room()
    generate()
    ops.adjust(rotation=10)
    bpy.context.view_layer.update()
    before = np.array(scene.panfusion.sun_lamp.matrix_world.col[2])
    assert generate(strength=0.4, seed=2)["use"] == "LIGHT"
    bpy.context.view_layer.update()
    np.testing.assert_allclose(scene.panfusion.sun_lamp.matrix_world.col[2], before, atol=0.02)


def test_restore_and_one_undo_take_all_of_it_back_and_the_history_brings_it_again(scene):
    sets.finished_room()
    scene.world = bpy.data.worlds.new("Mine")
    before = state()
    bpy.ops.ed.undo_push()
    ops.generate("EXEC_DEFAULT", True, prompt="a sunlit room", size=64, quality="DRAFT")
    assert state() != before
    bpy.ops.ed.undo()
    assert state() == before

    generate("a sunlit room")
    sunny = picture()
    ops.select_changed()
    assert {one.name for one in bpy.context.view_layer.objects.selected} == {
        "Pane",
        "PanFusion Sun",
        "PanFusion Portal",
    }
    generate("a room at night")
    ops.restore()
    assert state() == before
    ops.apply(world="a sunlit room")
    np.testing.assert_allclose(picture(), sunny, rtol=1e-3)
    for name in ("a sunlit room", "a room at night"):
        ops.forget(world=name)
    assert (state(), len(bpy.data.lights), len(bpy.data.collections)) == (before, 0, 0)


def test_another_scene_with_the_same_glass_renders_as_before_and_this_one_needs_no_add_on(
    scene, tmp_path
):
    sets.finished_room()
    (own := sets.link("Sun", bpy.data.lights.new("Sun", "SUN"))).rotation_euler = (0, 1, 0)
    before = picture()
    other = scene.copy()
    scene.collection.objects.unlink(own)
    generate()
    lit = picture()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "both.blend"))
    script = (
        "import bpy, sys, sets, numpy; bpy.ops.wm.open_mainfile(filepath=sys.argv[1], "
        "use_scripts=False); "
    )
    script += "numpy.save(sys.argv[2], sets.render(48, 27, 32))"
    command = [sys.executable, "-c", script, tmp_path / "both.blend", tmp_path / "farm.npy"]
    subprocess.run(command, cwd=sets.Path(sets.__file__).parent, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "farm.npy"), lit, rtol=1e-3)
    with bpy.context.temp_override(scene=other, view_layer=other.view_layers[0]):
        assert picture().mean() == pytest.approx(before.mean(), abs=0.002)


def test_the_outside_field_follows_the_prompt_while_seeds_are_tried(scene):
    sets.slabs(window=True)
    bpy.ops.panfusion.generate(
        prompt="a loft by the sea at sunset", room_use="LIGHT", count=2, quality="DRAFT"
    )
    assert scene.panfusion.outside.startswith("a shore at sunset")
    assert scene.panfusion.own_outside() == ""
