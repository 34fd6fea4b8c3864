import numpy as np
import pytest
from support import read_exr

from benchmarks.lighting import blender_hdris, exposed, irradiance, lighting_error
from panfusion import sphere
from panfusion.color import LUMA, to_linear
from panfusion.files import atomic, encode_exr
from panfusion.hdr import expand
from panfusion.resize import resize


def energy(radiance):
    return (radiance @ LUMA * sphere.solid_angles(len(radiance))).sum()


def sky(level):
    image = np.full((128, 256, 3), level, np.uint8)
    image[30:34, -2:] = image[30:34, :2] = 255  # a sun, across the wrap
    return image


def test_well_exposed_pixels_stay_as_they_are():
    radiance = expand(sky(150))
    assert radiance.dtype == np.float32
    np.testing.assert_array_equal(radiance[40:], to_linear(sky(150)[40:] / 255))


def test_a_sun_outshines_the_sky_and_a_moon_leaves_the_night_dark():
    day, night = irradiance(expand(sky(150))), irradiance(expand(sky(20)))
    assert day.max() > 4 * day.min()
    assert night.max() < day.max() / 20


def test_the_glare_of_a_sun_gets_a_small_core_and_two_windows_do_not():
    image = np.full((128, 256, 3), 150, np.uint8)
    image[30:46, 100:116] = 255
    assert expand(image)[35:41, 105:111].sum() > 0.6 * expand(image)[30:46, 100:116].sum()
    image[30:46, 200:216] = 255
    assert expand(image)[35:41, 105:111].sum() < 0.3 * expand(image)[30:46, 100:116].sum()


def test_a_paler_cloud_in_an_overcast_sky_is_no_sun():
    image = np.full((128, 256, 3), 220, np.uint8)
    image[30:46, 100:116] = 247
    assert expand(image).max() < 1


def test_real_hdris_are_lit_better_than_by_the_clipped_picture():
    truths = [exposed(path) for path in blender_hdris()]
    clipped = np.mean([lighting_error(truth, lambda image: to_linear(image / 255)) for truth in truths])
    assert len(truths) == 8
    assert np.mean([lighting_error(truth, expand) for truth in truths]) < clipped * 0.7


@pytest.mark.parametrize("width", [128, 300, 1024, 2048])
def test_resizing_keeps_the_energy_and_makes_no_black_ring(width):
    radiance = expand(sky(150))
    resized = resize(radiance, width)
    assert resized.shape == (width // 2, width, 3)
    assert energy(resized) == pytest.approx(energy(radiance), rel=0.02)
    assert resized.min() > 0.6 * radiance.min()


def test_resizing_treats_the_wrap_like_any_other_column():
    radiance = np.random.default_rng(0).lognormal(size=(16, 32, 3)).astype(np.float32)
    np.testing.assert_allclose(resize(np.roll(radiance, 16, 1), 128), np.roll(resize(radiance, 128), 64, 1), atol=1e-5)


def test_a_peak_of_200000_and_any_text_survive_in_the_exr():
    radiance = np.full((4, 8, 3), 200_000, np.float32)
    pixels, header = read_exr(encode_exr(radiance, {"panfusion:prompt": '夜 🌙 "quoted"'}))
    np.testing.assert_array_equal(pixels, radiance)
    assert header["panfusion:prompt"] == '夜 🌙 "quoted"'


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    (target := tmp_path / "old.exr").write_bytes(b"old")
    with pytest.raises(OSError, match="full"), atomic(target) as path:
        path.write_bytes(b"half")
        raise OSError("the disk is full")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("old.exr", b"old")]
