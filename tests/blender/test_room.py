import bpy
import numpy as np
import pytest
import sets
from support import box_distances

from panfusion import sphere

TRUTH = box_distances(256, (-2, -3, -1.5), (3, 2, 1.3))


@pytest.fixture
def read(addon, scene):
    def read(chosen=None, at=(0, 0, 1.5), **options):
        snapshot = addon("room.geometry").copy_scene(bpy.context.evaluated_depsgraph_get(), chosen)
        return addon("room").read_room(snapshot, np.array(at), **options)

    return read


def uids(things):
    return {thing.session_uid for thing in things}


def assert_is(room, truth=TRUTH):
    np.testing.assert_allclose(room.distances, truth, rtol=1e-3)


def join(things):
    for thing in things:
        thing.select_set(True)
    bpy.context.view_layer.objects.active = things[0]
    bpy.ops.object.join()


def test_the_add_on_and_the_library_agree_on_directions(addon):
    np.testing.assert_allclose(addon("room.rays").directions(16), sphere.directions(16), atol=1e-12)


@pytest.mark.parametrize("build", [lambda: [sets.shell()], lambda: [sets.shell(flipped=True)], sets.slabs])
def test_the_room_is_found_and_the_props_are_not(read, build):
    walls = build()
    sets.props()
    assert_is(room := read())
    assert room.objects == uids(walls)


def test_props_joined_into_the_room_are_left_out(read):
    join([sets.shell(), *sets.props()])
    assert_is(read())


def test_a_window_is_far_whatever_stands_outside_it(read):
    walls = sets.slabs(window=True)
    props = [*sets.props(), sets.block((3.1, -1, 0.9), (3.11, 1, 2.2), "Glass")]
    sets.block((-500, -500, -1), (500, 500, -0.5), "Ground")
    sets.block((20, -30, -0.5), (30, 30, 15), "Neighbour")
    room, points = read(), sphere.directions(256) * TRUTH[..., None]
    off_centre = np.maximum(np.abs(points[..., 1]), np.abs(points[..., 2] - 0.05) / 0.65) + 9 * (points[..., 0] < 2.99)
    assert np.isposinf(room.distances[off_centre < 0.85]).all()
    np.testing.assert_allclose(room.distances[off_centre > 1.01], TRUTH[off_centre > 1.01], rtol=1e-3)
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
            holder.instance_type, holder.instance_collection, holder.rotation_euler.z = "COLLECTION", panel, turn
            holder.location = (corner[0] + step * np.cos(turn), corner[1] + step * np.sin(turn), row * 0.7)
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
    solid.thickness, solid.offset = 0.4, 0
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
    tree.links.new(tree.nodes.new("ShaderNodeVolumeScatter").outputs[0], tree.get_output_node("ALL").inputs[1])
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
    room, (sofa, *_) = sets.shell(), sets.props()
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
        bpy.ops.mesh.primitive_cube_add(size=1.8, location=(3 * np.cos(turn), 3 * np.sin(turn), 0.9))
    assert read() is None


def test_a_wood_is_no_room_but_two_walls_of_a_corner_are(read):
    bpy.ops.mesh.primitive_plane_add(size=100, location=(0, 0, 0))
    for turn in np.linspace(0, 6.2, 30):
        bpy.ops.mesh.primitive_cylinder_add(radius=0.4, depth=8, location=(6 * np.cos(turn), 6 * np.sin(turn), 4))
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


def test_the_rays_meet_what_blenders_own_do(addon):
    from mathutils.bvhtree import BVHTree

    rng, rays = np.random.default_rng(0), addon("room.rays")
    vertices = (rng.normal(size=(300, 1, 3)) * 4 + rng.normal(size=(300, 3, 3)) * rng.random((300, 1, 1)) * 3).reshape(
        -1, 3
    )
    vertices[0], triangles = (0, 0, 2), np.arange(900).reshape(-1, 3)  # a corner straight overhead
    tree = BVHTree.FromPolygons(vertices.tolist(), triangles.tolist())
    want = np.array([tree.ray_cast((0, 0, 0), ray)[3] or np.inf for ray in rays.directions(48).reshape(-1, 3)])
    np.testing.assert_allclose(rays.nearest(vertices, triangles, 48).ravel(), want, rtol=1e-3)
