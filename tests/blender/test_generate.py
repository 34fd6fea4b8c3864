"""The operator, through a running backend and the starter model, judged by what Cycles renders."""

import os
import re
import shutil
import subprocess
import sys

import bpy
import numpy as np
import pytest
import sets
from support import outline_contrast

from panfusion.evaluation.outline import row_steps
from panfusion.formats.export import encode_exr
from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA, to_srgb8

pytestmark = pytest.mark.usefixtures("server", "scene")
# A claim about the model is judged over these, since one seed differs between number types.
SEEDS = range(1, 6)


def generate(prompt="a sunlit living room", **options):
    assert bpy.ops.panfusion.generate(prompt=prompt, **{"seed": 1, "size": 256} | options) == {
        "FINISHED"
    }


def test_each_wall_of_the_hdri_lies_in_the_direction_of_its_real_wall(scene):
    """Cycles renders the L-shaped room with glowing walls, and then the world alone, from the same
    camera.
    """
    room = sets.shell(sets.ELL)
    eye = sets.camera((0, 0, 1.5), (np.pi / 2, 0, 0.7), panoramic=True)
    for colour in ((1, 0, 0, 1), (0, 0, 0, 1)):
        material = bpy.data.materials.new("Glow")
        material.use_nodes = True
        tree = material.node_tree
        glow = tree.nodes.new("ShaderNodeEmission")
        glow.inputs[0].default_value = colour
        tree.links.new(
            glow.outputs[0], next(n for n in tree.nodes if n.type == "OUTPUT_MATERIAL").inputs[0]
        )
        room.data.materials.append(material)
    for face in room.data.polygons[-2:]:
        face.material_index = 1
    real = sets.render(256, 128, 4)[..., 0] > 0.5

    generate("an empty hall with blue walls", viewpoint="CAMERA")
    room.hide_render = True
    world = to_srgb8(sets.render(256, 128, 4))

    turned_or_mirrored = [
        np.roll(mask, shift, 1) for mask in (real, real[:, ::-1]) for shift in range(0, 256, 8)
    ]
    assert np.argmax([outline_contrast(world, mask) for mask in turned_or_mirrored]) == 0
    # Wall by wall, the painted one reaches as high as the real one: near walls are tall, and far
    # ones low.
    edges = row_steps(world)
    tops = real.argmax(0) - 1
    for start, end in zip(sets.ELL, sets.ELL[1:] + sets.ELL[:1], strict=True):
        x, y = np.linspace(start, end, 20).T
        azimuths = np.arctan2(y, x) - (eye.rotation_euler.z + np.pi / 2)
        columns = np.floor(128 - azimuths * 128 / np.pi).astype(int) % 256
        assert (
            abs(max(range(-12, 3), key=lambda rows: edges[tops[columns] + rows, columns].mean()))
            <= 2
        )


def test_the_world_shows_each_pixel_in_the_direction_that_the_room_was_read_in(addon, scene):
    scene.world = addon("scene.world").create(
        encode_exr(sphere.directions(64) + 1, {}), "0", {}, {}
    )
    looks = {
        (1, 0, 0): (np.pi / 2, 0, -np.pi / 2),
        (0, 1, 0): (np.pi / 2, 0, 0),
        (0, 0.6, 0.8): (np.pi / 2 + np.arcsin(0.8), 0, 0),
    }
    for direction, rotation in looks.items():
        sets.camera((0, 0, 0), rotation).data.lens = 500
        np.testing.assert_allclose(sets.render(4, 4, 1).mean((0, 1)) - 1, direction, atol=0.03)


def test_a_closed_room_is_lit_until_it_is_restored(scene):
    walls = sets.slabs()
    walls[0].visible_volume_scatter = False
    bpy.ops.mesh.primitive_uv_sphere_add(radius=0.5, location=(1.5, 0, 1.5))
    ball = bpy.context.object
    sets.camera((0, 0, 1.5))
    generate()
    generate(seed=2)
    assert 0.08 < sets.render().mean() < 3
    assert ball.visible_shadow
    assert all(wall.visible_camera for wall in walls)

    generated = scene.world
    bpy.ops.panfusion.restore()
    assert scene.world is None
    assert [wall.visible_volume_scatter for wall in walls] == [False] + [True] * 5
    scene.world = generated
    assert sets.render().max() < 1e-3


def test_a_sunny_sky_casts_a_shadow_and_an_overcast_one_does_not():
    bpy.ops.mesh.primitive_plane_add(size=100, location=(0, 0, 0))
    bpy.ops.mesh.primitive_uv_sphere_add(radius=0.5, location=(0, 0, 1.5))
    bpy.context.object.visible_camera = False
    sets.camera((0, 0, 16), (0, 0, 0))

    def contrast(prompt, seed):
        generate(prompt, seed=seed)
        ground = sets.render(64, 64, 128) @ LUMA
        return np.median(ground) / np.percentile(ground, 0.2)

    assert np.median([contrast("a sunny meadow", seed) for seed in SEEDS[:3]]) > 2
    assert np.median([contrast("an overcast meadow", seed) for seed in SEEDS[:3]]) < 1.3


def test_a_grey_ball_is_within_a_stop_of_one_under_a_real_hdri(addon, scene):
    pytest.importorskip("torch")  # the other tests here need it in the backend only
    from benchmarks.lighting import blender_hdris, load

    sets.ball((0, 0, 0), 1)
    sets.camera((0, 0, 2.5), (0, 0, 0))
    real = {path.stem: load(path) for path in blender_hdris()}
    for prompt, name in (("a sunny forest", "forest"), ("an overcast city", "city")):
        ours = []
        for seed in SEEDS:
            generate(prompt, room="NONE", seed=seed)
            ours.append(sets.render(16, 16, 64).mean())
        scene.world = addon("scene.world").create(encode_exr(real[name], {}), "0", {}, {})
        assert abs(np.log2(np.median(ours) / sets.render(16, 16, 64).mean())) < 1


OTHER_SETUP = """
import sys, bpy, numpy, sets
bpy.context.preferences.extensions.repos.new(name="tests", module="tests", custom_directory=sys.argv[1])
bpy.ops.preferences.addon_enable(module=sets.MODULE)
bpy.ops.wm.read_homefile(use_empty=True)
sets.shell(), sets.ball((1, 0, 1.6), 0.3), sets.camera((0, 0, 1.6))
bpy.ops.panfusion.generate(prompt="a hall at night", seed=1, size=256, quality="DRAFT")
bpy.ops.panfusion.sun_lamp(), bpy.ops.panfusion.project(), bpy.ops.panfusion.adjust(exposure=1)
print("result", sets.hdri().colorspace_settings.name, "|", sets.render(16, 16, 64).mean(), flush=True)
"""


def test_aces_gives_the_same_light(addon):
    def run(**environment):
        command = [
            sys.executable,
            "-c",
            OTHER_SETUP,
            sets.Path(addon("settings").__file__).parent.parent,
        ]
        options = {
            "cwd": sets.Path(sets.__file__).parent,
            "env": os.environ | environment,
            "timeout": 300,
        }
        said = subprocess.run(
            command, stdout=subprocess.PIPE, text=True, check=True, **options
        ).stdout
        return re.search(r"result (.*) \| (\S+)", said).groups()

    plain = run()
    other = run(OCIO="ocio://cg-config-latest")
    assert (plain[0], other[0]) == ("Linear Rec.709", "Linear Rec.709 (sRGB)")
    assert float(other[1]) == pytest.approx(float(plain[1]), rel=0.05)


def test_nothing_depends_on_the_names_of_nodes(scene):
    """A translated interface names them otherwise."""
    sets.shell()
    sets.ball((1, 0, 1.5))
    sets.camera((0, 0, 1.5))
    generate("a hall at night")
    before = sets.render().mean()
    for number, node in enumerate(scene.world.node_tree.nodes):
        node.name = f"ノード {number}"
    bpy.ops.panfusion.adjust(exposure=1)
    assert sets.render().mean() == pytest.approx(2 * before, rel=0.02)
    assert all(
        curve.driver.is_valid
        for curve in bpy.data.materials["PanFusion Walls"].node_tree.animation_data.drivers
    )
    bpy.ops.panfusion.project()
    generate("a hall at night", strength=0.3)


def test_the_old_world_is_kept_and_a_moved_file_renders_without_the_add_on(scene, tmp_path):
    scene.world = bpy.data.worlds.new("Mine")
    scene.world.mist_settings.depth = 77
    sets.shell()
    sets.camera((0, 0, 1.5))
    generate("a kitchen / at <noon> " + "é" * 60)
    assert scene.world.mist_settings.depth == 77
    assert sets.hdri().colorspace_settings.name == "Linear Rec.709"
    before = sets.render()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "first.blend"))
    (tmp_path / "farm").mkdir()
    moved = shutil.move(tmp_path / "first.blend", tmp_path / "farm")

    script = "import bpy, sys, sets, numpy; bpy.ops.wm.open_mainfile(filepath=sys.argv[1]); "
    script += "numpy.save(sys.argv[2], sets.render())"
    subprocess.run(
        [sys.executable, "-c", script, moved, tmp_path / "farm.npy"],
        cwd=sets.Path(sets.__file__).parent,
        check=True,
    )
    np.testing.assert_allclose(np.load(tmp_path / "farm.npy"), before, rtol=1e-4)

    bpy.ops.wm.open_mainfile(filepath=moved)
    bpy.ops.panfusion.restore()
    assert bpy.context.scene.world.name == "Mine"


def test_one_undo_takes_a_generation_back(scene):
    scene.world = bpy.data.worlds.new("Mine")
    sets.shell()
    bpy.ops.ed.undo_push()
    bpy.ops.panfusion.generate("EXEC_DEFAULT", True, prompt="a loft", size=64)
    assert not bpy.data.objects["Room"].visible_shadow
    bpy.ops.ed.undo()
    assert bpy.context.scene.world.name == "Mine"
    assert bpy.data.objects["Room"].visible_shadow


def test_the_panels_settings_and_the_arguments_mean_the_same(scene):
    collection = bpy.data.collections.new("Walls")
    scene.collection.children.link(collection)
    collection.objects.link(sets.shell(sets.ELL))
    (eye := sets.link("Eye", None)).location = (0.5, 0.2, 1.2)
    generate("a bedroom", seed=5, collection="Walls", viewpoint_object="Eye")
    by_arguments = sets.pixels(sets.hdri())
    options = scene.panfusion
    options.prompt = "a bedroom"
    options.size = 256
    options.new_seed = False
    options.room = "COLLECTION"
    options.collection = collection
    options.viewpoint = "OBJECT"
    options.viewpoint_object = eye
    assert bpy.ops.panfusion.generate("INVOKE_DEFAULT") == {"FINISHED"}
    np.testing.assert_array_equal(sets.pixels(sets.hdri()), by_arguments)
    assert len(bpy.data.worlds) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt": "  "}, "prompt is empty"),
        ({"prompt": "a long beach " * 500}, "2000 characters"),
        ({"model": "diffusion360"}, r"Diffusion360 \(5.2 GB.*download=True"),
        ({"model": "diffusion360", "download": True}, "Allow Online Access"),
        ({"mode": "VARY"}, "no panorama"),
        ({"photo": "Absent"}, "no photo named"),
        ({"size": 3}, "size"),
        ({"viewpoint": "CAMERA"}, "no camera"),
        ({"collection": "Absent"}, "no room collection named 'Absent'"),
        ({"room_use": "PAINT", "outside": "a forest"}, "for a room that is lit"),
        ({"room_use": "LIGHT", "room": "NONE"}, "needs a room"),
        ({"room": "SELECTED"}, "no visible faces"),
    ],
)
def test_a_failure_raises_and_changes_nothing(scene, options, cause):
    room = sets.shell()
    with pytest.raises(RuntimeError, match=cause):
        generate(**options)
    assert (scene.world, room.visible_shadow, len(bpy.data.images)) == (None, True, 0)
    assert bpy.ops.panfusion.generate.poll()
