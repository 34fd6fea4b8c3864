import numpy as np
import places
import pytest
from places import distances, panorama, psnr, trace
from scipy import ndimage
from support import box_distances

from panfusion.explore import depth, surface
from panfusion.explore.place import Place, Sight
from panfusion.explore.steps import Route, walk
from panfusion.imaging import sphere
from panfusion.runtime.monitor import Monitor


@pytest.fixture
def place():
    return Place(panorama(), 1 / distances())


@pytest.mark.slow
def test_steps_show_the_room_from_where_they_are_with_all_its_light(place):
    sights = list(walk(place, Route(), None, Monitor()))
    np.testing.assert_allclose(
        [sight.eye for sight in sights[1:5]],
        [(0.25, 0, 0), (0.5, 0, 0), (0, -0.25, 0), (0, -0.5, 0)],
        atol=1e-6,
    )
    assert len(sights) == 9
    for sight in sights[1:]:
        truth = panorama(sight.eye)
        assert psnr(sight.radiance, truth) > max(25, psnr(panorama(), truth) + 5)
        assert sight.radiance.max() == pytest.approx(places.BRIGHT, rel=0.01)
        np.testing.assert_allclose(sphere.flux(sight.radiance), sphere.flux(truth), rtol=0.12)
        assert np.isclose(sight.near, 1 / trace(place.rays, sight.eye)[0], atol=0.03).mean() > 0.98


def test_only_what_has_come_into_view_is_painted_and_later_steps_build_on_it(place):
    masks = []

    def paint(radiance, holes):
        masks.append(holes)
        return np.broadcast_to(np.float32([0, 1, 0]), radiance.shape)

    _, first, second = walk(place, Route(0.25, 2, [90]), paint, Monitor())
    points = first.eye + place.rays * trace(place.rays, first.eye)[0].clip(0, 1e4)[..., None]
    reach = np.linalg.norm(points, axis=-1)
    hidden = trace(points / reach[..., None])[0] < 0.99 * reach
    assert 0.001 < masks[0].mean() < 0.03
    assert (masks[0] & ~surface.grown(hidden, 3)).sum() < masks[0].sum() / 10
    assert not (ndimage.binary_erosion(hidden, iterations=3) & ~masks[0]).any()
    assert np.array_equal((first.radiance == (0, 1, 0)).all(-1), masks[0])
    assert (
        (second.radiance[..., 1] > 0.9) & (second.radiance[..., 0] < 0.1) & ~masks[1]
    ).sum() > masks[0].sum() / 2
    assert place.see(first.eye)[1].sum() < masks[0].sum() / 10  # so nothing is added twice


@pytest.mark.parametrize(("length", "taken"), [(0.6, 3), (1.9, 0), (15, 0)])
def test_a_step_never_passes_through_a_wall(place, length, taken, caplog):
    assert len(list(walk(place, Route(length, 5, [180]), None, Monitor()))) == 1 + taken
    assert f"has {taken} of 5 steps" in caplog.text


def test_no_triangle_is_stretched_across_an_edge_and_the_first_position_sees_no_gap(place):
    sheet = place.layers[0].sheet
    reach = np.linalg.norm(sheet.vertices, axis=1)[sheet.faces]
    assert (reach.max(1) / reach.min(1)).max() < 1.5  # the cupboard's edge is a factor of 2.4
    assert len(sheet.faces) < distances().size  # under half of what every pixel would take
    rays = sphere.directions(100)
    missed = place._cast(np.zeros(3), rays)[0] < 0
    assert not missed[np.isfinite(trace(rays)[0])].any()
    a, b, c = np.moveaxis(sheet.vertices[sheet.faces], 1, 0)
    assert ((np.cross(b - a, c - a) * a).sum(1) <= 1e-9).mean() > 0.99


def test_a_ground_is_whole_up_to_the_horizon_and_the_sky_does_not_move():
    rays = sphere.directions(64).astype(np.float32)
    place = Place(rays + 1, (-rays[..., 2] / 1.6).clip(0))
    sight, holes = place.see(np.float32([2, 1, 0]))
    assert not holes.any()
    np.testing.assert_allclose(sight.radiance[:30], rays[:30] + 1, atol=1e-4)
    np.testing.assert_allclose(sight.near[36:], -rays[36:, :, 2] / 1.6, rtol=0.01)


def test_a_point_that_another_position_saw_through_is_dropped(place):
    sight, holes = place.see(np.float32([0, -0.5, 0]))
    place.fuse(
        Sight(sight.eye, sight.radiance, np.where(holes, 2, sight.near), sight.normals), holes
    )
    assert holes.sum() > 100
    assert len(place.layers) == 1


def test_a_large_panorama_keeps_its_detail():
    large = panorama(height=256)
    place = Place(large, 1 / distances())
    last = list(walk(place, Route(0.3, 1, [0]), None, Monitor()))[-1]
    assert psnr(place.render(last), panorama(last.eye, 256)) > 25
    assert psnr(place.render(place.layers[0].sight), large) > 45


@pytest.mark.parametrize("height", [48, 300])
def test_a_map_of_another_size_keeps_its_edges_and_its_planes(height):
    got = surface.regrid(1 / distances(), height)
    want = 1 / distances(height)
    assert np.median(np.abs(got - want)) < 1e-3
    between = (got > 0.01) & (got < 0.2)  # no surface is that far
    assert not between.any()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_any_distances_give_finite_steps(seed):
    rng = np.random.default_rng(seed)
    near = ndimage.zoom(
        rng.uniform(0.05, 0.7, (8, 16)) * (rng.random((8, 16)) > seed / 7), 4, order=seed % 2
    )
    radiance = rng.lognormal(0, 2, (32, 64, 3)).astype(np.float32)
    for sight in walk(Place(radiance, near.astype(np.float32)), Route(), None, Monitor()):
        assert np.isfinite(sight.near).all()
        assert 0 <= sight.radiance.min() <= sight.radiance.max() <= radiance.max() * 1.001


def flawed_network():
    """The true inverse depth of each view in turn: blurred, warped by 3%, and at a scale and a
    shift of its own.
    """
    rng = np.random.default_rng(0)
    views = iter(depth.VIEWS)

    def network(picture):
        rays = next(views).rays()[3::7, 3::7]
        lengths = np.linalg.norm(rays, axis=-1)
        inverse = ndimage.zoom(lengths / trace(rays / lengths[..., None])[0], 7, order=1)
        return (
            inverse
            * np.exp(ndimage.zoom(rng.normal(0, 0.03, (2, 2)), 259, order=1))
            * rng.uniform(1, 9)
            + rng.random()
        )

    return network


@pytest.mark.slow
def test_a_depth_model_is_aligned_to_the_layout_and_adds_only_the_furniture():
    layout = 1 / distances(furnished=False)
    truth = 1 / distances()
    got = depth.furnish(layout, depth.estimate(flawed_network(), panorama(), layout, Monitor()))
    furniture = truth > 1.2 * layout
    assert np.median(np.abs(got[furniture] / truth[furniture] - 1)) < 0.05
    assert (got == depth.with_frames(layout))[~surface.grown(truth > layout, 2)].mean() > 0.995


@pytest.mark.slow
@pytest.mark.parametrize("camera_height", [1.6, 3.2])
def test_with_no_layout_the_cameras_height_gives_the_scale(camera_height):
    got = depth.estimate(flawed_network(), panorama(), depth.floor(camera_height, 128), Monitor())
    truth = 1.6 / camera_height / distances()
    assert np.median(np.abs(got - truth)[truth > 0] / truth[truth > 0]) < 0.05
    assert (got[truth == 0] == 0).mean() > 0.7


def test_a_frame_in_an_opening_stays_with_the_wall():
    layout = 1 / distances(256, furnished=False)
    framed = depth.with_frames(layout)
    opening = layout == 0
    assert np.array_equal(framed[~opening], layout[~opening])
    assert framed[opening & surface.grown(~opening)].min() > 0.35  # that wall is 2 to 2.5 m away
    assert 0.75 < (framed == 0).sum() / opening.sum() < 0.9


def test_a_bare_box_needs_no_painting():
    place = Place(panorama(), 1 / box_distances(128))
    assert (
        sum(
            place.see(sight.eye)[1].sum()
            for sight in list(walk(place, Route(), None, Monitor()))[1:]
        )
        == 0
    )
    assert sum(layer.added.sum() for layer in place.layers[1:]) < 8
