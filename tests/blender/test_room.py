import bpy
import numpy as np
import pytest
import sets
from support import box_distances

from panfusion.formats.layouts import decode_layout
from panfusion.imaging import sphere

TRUTH = box_distances(256, (-2, -3, -1.5), (3, 2, 1.3))


@pytest.fixture
def read(addon, scene):
    def read(chosen=None, at=(0, 0, 1.5), **options):
        snapshot = addon("room.snapshot").copy_scene(bpy.context.evaluated_depsgraph_get(), chosen)
        return addon("room").read_room(snapshot, np.array(at), **options)

    return read


def uids(things):
    return {thing.session_uid for thing in things}


def assert_is(room, truth=TRUTH):
    np.testing.assert_allclose(room.distances, truth, rtol=1e-3)


@pytest.mark.slow
def test_the_add_on_and_the_library_agree_on_directions(addon):
    np.testing.assert_allclose(addon("room.rays").directions(16), sphere.directions(16), atol=1e-12)
    np.testing.assert_allclose(rays := addon("room.rays").evenly(50), sphere.evenly(50), atol=1e-12)
    np.testing.assert_array_equal(
        addon("room.rays").pixels(rays[1:], 16), sphere.pixels(rays[1:], 16)
    )


@pytest.mark.parametrize(
    "build", [lambda: [sets.shell()], lambda: [sets.shell(flipped=True)], sets.slabs]
)
def test_the_room_is_found_and_the_props_are_not(read, build):
    walls = build()
    sets.props()
    assert_is(room := read())
    assert room.objects == uids(walls)


def test_props_joined_into_the_room_are_left_out(read):
    sets.join([sets.shell(), *sets.props()])
    assert_is(read())


def test_a_window_is_far_whatever_stands_outside_it(read):
    walls = sets.slabs(window=True)
    props = [*sets.props(), sets.block((3.1, -1, 0.9), (3.11, 1, 2.2), "Glass")]
    sets.block((-500, -500, -1), (500, 500, -0.5), "Ground")
    sets.block((20, -30, -0.5), (30, 30, 15), "Neighbour")
    room = read()
    points = sphere.directions(256) * TRUTH[..., None]
    off_centre = np.maximum(np.abs(points[..., 1]), np.abs(points[..., 2] - 0.05) / 0.65) + 9 * (
        points[..., 0] < 2.99
    )
    assert np.isposinf(room.distances[off_centre < 0.85]).all()
    np.testing.assert_allclose(
        room.distances[off_centre > 1.01], TRUTH[off_centre > 1.01], rtol=1e-3
    )
    assert uids(walls) <= room.objects
    assert not uids(props) & room.objects


def test_a_room_with_no_ceiling_is_open_above(read):
    sets.shell(ceiling=False)
    sets.props()[3].hide_render = True
    distances = read().distances
    assert np.isposinf(distances[:40]).all()
    np.testing.assert_allclose(distances[110:], TRUTH[110:], rtol=1e-3)


def test_walls_of_instanced_panels(read):
    panel = bpy.data.collections.new("Panel")
    source = sets.mesh("Panel", [(0, 0, 0), (1, 0, 0), (1, 0, 0.7), (0, 0, 0.7)], [(0, 1, 2, 3)])
    bpy.context.scene.collection.objects.unlink(source)
    panel.objects.link(source)
    holders = [sets.block((-2, -3, z), (3, 2, z + 0.1)) for z in (-0.1, sets.HEIGHT)]
    for side, corner in enumerate(sets.BOX):
        turn = side * np.pi / 2
        for step, row in np.ndindex(5, 4):
            holders.append(holder := sets.link("Holder", None))
            holder.instance_type = "COLLECTION"
            holder.instance_collection = panel
            holder.rotation_euler.z = turn
            holder.location = (
                corner[0] + step * np.cos(turn),
                corner[1] + step * np.sin(turn),
                row * 0.7,
            )
    sets.props()
    assert_is(read())
    assert_is(read(holders))
    source.hide_render = True
    assert read() is None


def test_modifiers_and_mirrored_scale_are_applied(read):
    room = sets.shell([(-3, -3), (2, -3), (2, 2), (-3, 2)])
    room.scale.x = -1
    assert_is(read([room]))
    solid = room.modifiers.new("Thick", "SOLIDIFY")
    solid.thickness = 0.4
    solid.offset = 0
    assert np.median(TRUTH - read([room]).distances) > 0.1


def test_the_room_is_what_renders_not_what_the_viewport_shows(read, scene):
    walls = sets.slabs()
    walls[-1].hide_set(True)
    walls[0].hide_viewport = True
    blockout = bpy.data.collections.new("Blockout")
    scene.collection.children.link(blockout)
    blockout.hide_render = True
    blockout.objects.link(partition := sets.block((1, -3, 0), (1.1, 2, sets.HEIGHT)))
    scene.collection.objects.unlink(partition)
    assert_is(room := read())
    assert room.objects == uids(walls)


def test_a_box_of_fog_is_no_room(read):
    fog = bpy.data.materials.new("Fog")
    fog.use_nodes = True
    tree = fog.node_tree
    tree.links.clear()
    tree.links.new(
        tree.nodes.new("ShaderNodeVolumeScatter").outputs[0], tree.get_output_node("ALL").inputs[1]
    )
    sets.block((-9, -9, -1), (9, 9, 9)).data.materials.append(fog)
    assert read() is None


def test_a_wall_extruded_from_a_curve(read):
    bpy.ops.curve.primitive_bezier_circle_add(radius=4, location=(0, 0, 1.5))
    bpy.context.object.data.extrude = 1.5
    for chosen in (None, [bpy.context.object]):
        np.testing.assert_allclose(read(chosen).distances[128], 4, rtol=0.01)


def test_unit_scale_gives_metres(read, scene):
    scene.unit_settings.scale_length = 0.01
    sets.shell().scale = (100, 100, 100)
    assert_is(read(at=(0, 0, 150)))


def test_a_room_far_from_the_origin(read):
    sets.shell().location = (5000, -7000, 300)
    assert_is(read(at=(5000, -7000, 301.5)))


def test_a_dome(read):
    bpy.ops.mesh.primitive_uv_sphere_add(radius=4, location=(0, 0, 1.5))
    sets.block((1, 1, 0), (2, 2, 1))
    np.testing.assert_allclose(read().distances, 4, rtol=0.02)


@pytest.mark.parametrize("height", [0, 1])
def test_a_cursor_on_the_floor_stands_up_even_inside_the_default_cube(read, height):
    sets.shell()
    sets.props()
    bpy.ops.mesh.primitive_cube_add(location=(0, 0, height))
    assert_is(read(at=(0, 0, 0), stand=True), box_distances(256, (-2, -3, -1.6), (3, 2, 1.2)))


def test_chosen_objects_are_taken_as_they_are(read):
    room = sets.shell()
    (sofa, *_) = sets.props()
    assert_is(read([room]))
    assert read([room, sofa]).distances[145, 256] < TRUTH[145, 256] - 0.4


@pytest.mark.parametrize("at", [(0, 0, 0), (0, 0, 1.5), (7, -7, 5)])
def test_scenes_with_no_room(read, at):
    assert read(at=at, stand=True) is None
    bpy.ops.mesh.primitive_cube_add(location=(0, 0, 0))
    assert read(at=at, stand=True) is None
    bpy.ops.mesh.primitive_plane_add(size=100, location=(0, 0, 0))
    bpy.ops.mesh.primitive_monkey_add(location=(3, 0, 1))
    assert read(at=at, stand=True) is None


def test_a_ring_of_low_props_is_no_room(read):
    bpy.ops.mesh.primitive_plane_add(size=100, location=(0, 0, 0))
    for turn in np.linspace(0, 6, 9):
        bpy.ops.mesh.primitive_cube_add(
            size=1.8, location=(3 * np.cos(turn), 3 * np.sin(turn), 0.9)
        )
    assert read() is None


def test_a_wood_is_no_room_but_two_walls_of_a_corner_are(read):
    bpy.ops.mesh.primitive_plane_add(size=100, location=(0, 0, 0))
    for turn in np.linspace(0, 6.2, 30):
        bpy.ops.mesh.primitive_cylinder_add(
            radius=0.4, depth=8, location=(6 * np.cos(turn), 6 * np.sin(turn), 4)
        )
    assert read() is None
    bpy.data.batch_remove(list(bpy.data.objects))
    corner = [((3, -3, 0), (3.2, 2, 2.8)), ((-2, 2, 0), (3, 2.2, 2.8)), ((-2, -3, -0.1), (3, 2, 0))]
    walls = [sets.block(*ends) for ends in corner]
    sets.block((2.1, -1.2, 0), (3, 1.2, 0.95))
    assert read().objects == uids(walls)


def test_a_viewpoint_outside_the_chosen_room_or_in_a_wall_is_named(read, addon):
    walls = sets.slabs()
    with pytest.raises(addon("link").Problem, match="outside"):
        read(walls, at=(3.5, 0, 1.5))
    for chosen in (walls, None):
        with pytest.raises(addon("link").Problem, match="inside a wall"):
            read(chosen, at=(3.1, 0, 1.5))
    with pytest.raises(addon("room").Outside):
        read(at=(9, 0, 1.5))


@pytest.mark.parametrize("finish", [sets.glass, lambda: sets.material("Sheer", Alpha=0.5)])
@pytest.mark.parametrize("joined", [False, True])
def test_a_wall_of_glass_or_sheer_cloth_is_an_opening(read, finish, joined):
    walls = sets.dress(sets.slabs(), sets.material("Plaster"))
    walls[0].data.materials[0] = finish()
    if joined:
        sets.join(walls)
    points = sphere.directions(256) * TRUTH[..., None]
    for chosen in (None, walls[:1] if joined else walls):
        distances = read(chosen).distances
        assert np.isposinf(distances[110:140, 230:290]).all()
        np.testing.assert_allclose(
            distances[points[..., 0] < 2.9], TRUTH[points[..., 0] < 2.9], rtol=1e-3
        )


def test_a_shut_door_or_an_opaque_blind_is_no_opening(read):
    sets.slabs(window=True)
    sets.dress([sets.block((3.05, -1, 0.9), (3.06, 1, 2.2))], sets.material("Blind"))
    assert np.isfinite(read().distances).all()


def test_a_tree_outside_the_window_is_no_wall(read):
    sets.slabs(window=True)
    sets.block((4.5, -0.6, -0.2), (5, 0.6, 7), "Tree")
    assert np.isposinf(read().distances[128, 256])


@pytest.mark.parametrize(("eaves", "ridge"), [(2.5, 3.2), (0.8, 3.4), (2.4, 6)])
def test_a_pitched_roof_keeps_its_eave_walls(read, eaves, ridge):
    faces = sets.gabled(eaves, ridge)
    sets.block((-0.8, -0.5, 0.7), (0.8, 0.5, 0.75), "Table")
    room = read()
    assert room.objects == uids(faces)
    assert np.isfinite(room.distances).all()
    assert_is(room, read(faces).distances)


@pytest.mark.parametrize("at", [(1.5, 0, 1.5), (-1, 0, 1.5)])
def test_a_double_height_room_keeps_both_storeys_and_its_gallery(read, at):
    lower = sets.slabs()
    lower[-1].location.z += sets.HEIGHT
    upper = [
        ((3.1, -3), (3.2, 2)),
        ((-2.2, -3), (-2.1, 2)),
        ((-2.2, -3.2), (3.2, -3.1)),
        ((-2.2, 2.1), (3.2, 2.2)),
    ]
    upper = [sets.block((*low, sets.HEIGHT), (*high, 2 * sets.HEIGHT)) for low, high in upper]
    gallery = sets.block((-2, -3, 2.6), (0, 2, sets.HEIGHT))
    sets.block((2.1, -1.2, 0), (3, 1.2, 0.95), "Sofa")
    assert_is(read(at=at), read([*lower, *upper, gallery], at=at).distances)


def test_a_collection_instance_gives_its_shell_without_its_furniture_or_what_is_hidden(read):
    walls = sets.slabs()
    partitions = [sets.block((x, -3, 0), (x + 0.1, 2, sets.HEIGHT)) for x in (1, -1)]
    holder = sets.instance([*walls, *sets.props(), *partitions])
    partitions[0].hide_render = True
    holder.instance_collection.children.link(hidden := bpy.data.collections.new("Cutters"))
    holder.instance_collection.objects.unlink(partitions[1])
    hidden.objects.link(partitions[1])
    hidden.hide_render = True
    for chosen in (None, [holder]):
        assert_is(room := read(chosen))
        assert room.objects == uids(walls)


def test_of_a_linked_instance_only_the_walls_are_the_stand_in(read, tmp_path):
    sets.instance([*sets.slabs(), *sets.props()], tmp_path / "flat.blend")
    assert_is(room := read())
    assert room.objects == uids(one for one in bpy.data.objects if one.name.startswith("Slab"))


def test_a_cursor_in_the_floor_slab_stands_on_the_floor(read):
    sets.slabs()
    sets.block((-0.5, -0.5, 0.25), (0.5, 0.5, 0.3), "Low table")
    assert_is(read(at=(0, 0, -0.1), stand=True), box_distances(256, (-2, -3, -1.6), (3, 2, 1.2)))


@pytest.mark.parametrize("cursor", [(3.1, 0, 1.5), (40, 0, 0)])
def test_the_saved_layout_is_what_the_command_reads_and_the_camera_serves_for_a_lost_cursor(
    scene, tmp_path, cursor
):
    sets.slabs()[0].data.materials.append(sets.glass() if cursor[0] > 9 else None)
    sets.camera((0, 0, 1.5))
    scene.cursor.location = cursor
    bpy.ops.panfusion.save_layout(filepath=str(tmp_path / "room é.exr"))
    distances = decode_layout((tmp_path / "room é.exr").read_bytes())
    np.testing.assert_allclose(distances[:, :180], TRUTH[:, :180], rtol=1e-5)
    assert distances[128, 256] == pytest.approx(np.inf if cursor[0] > 9 else 3, rel=1e-3)
    assert not bpy.data.images


def test_with_no_room_no_layout_is_saved(scene, tmp_path):
    with pytest.raises(RuntimeError, match="no room to save"):
        bpy.ops.panfusion.save_layout(filepath=str(tmp_path / "room.exr"))
    assert not list(tmp_path.iterdir())


def test_the_rays_meet_what_blenders_own_do(addon):
    from mathutils.bvhtree import BVHTree

    rng = np.random.default_rng(0)
    rays = addon("room.rays")
    vertices = (
        rng.normal(size=(300, 1, 3)) * 4
        + rng.normal(size=(300, 3, 3)) * rng.random((300, 1, 1)) * 3
    ).reshape(-1, 3)
    # a corner straight overhead
    vertices[0] = (0, 0, 2)
    triangles = np.arange(900).reshape(-1, 3)
    tree = BVHTree.FromPolygons(vertices.tolist(), triangles.tolist())
    want = np.array(
        [tree.ray_cast((0, 0, 0), ray)[3] or np.inf for ray in rays.directions(48).reshape(-1, 3)]
    )
    np.testing.assert_allclose(rays.nearest(vertices, triangles, 48).ravel(), want, rtol=1e-3)
