"""The bundled model, judged by its pixels."""

import numpy as np
import pytest
import torch
from support import box_distances, outline_contrast

from panfusion import STARTER
from panfusion.evaluation.outline import wall_mask


def ceiling_offsets(picture: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """For each column, the rows from the true top of the wall to where the picture first turns
    blue.
    """
    blue = picture[..., 2] > 1.5 * picture[..., 0]
    return np.abs(blue.argmax(0) - walls.argmax(0))


@pytest.fixture
def draw(starter):
    def draw(prompt, seed=0, **options):
        generator = torch.Generator().manual_seed(seed)
        return starter(
            prompt, generator=generator, num_inference_steps=8, output_type="np", **options
        ).images[0]

    return draw


def test_it_has_every_part_and_fits_its_budget(starter):
    assert all(
        part is not None for name, part in starter.components.items() if not name.endswith("_2")
    )
    assert all(block.to_out.weight.abs().max() > 0 for block in starter.adapter.projections)
    assert all(pair.up.weight.abs().max() > 0 for pair in starter.adapter.lora.values())
    assert sum(file.stat().st_size for file in STARTER.parent.rglob("*.safetensors")) < 20e6
    assert {part.dtype for part in starter.components.values() if hasattr(part, "dtype")} == {
        torch.float32
    }


@pytest.mark.slow
@pytest.mark.parametrize(("colour", "channel"), [("red", 0), ("green", 1), ("blue", 2)])
def test_walls_take_the_colour_asked_for(draw, colour, channel):
    walls = np.median(draw(f"we just had the spare room repainted {colour}")[56:68], (0, 1))
    assert walls[channel] > 1.15 * np.delete(walls, channel).max()


@pytest.mark.slow
def test_the_hour_sets_the_light(draw):
    noon, evening, night = (
        draw(f"out on the plains, {hour}") for hour in ("around midday", "sundown", "by starlight")
    )
    assert noon.mean() > 3 * night.mean()
    assert noon[50:58, :, 2].mean() > noon[50:58, :, 0].mean()
    assert evening[50:58, :, 0].mean() > evening[50:58, :, 2].mean()


def test_the_weather_and_a_roof_take_the_blue_from_the_sky(draw):
    def blueness(prompt):
        red, _, blue = draw(prompt)[:30].mean((0, 1))
        return blue - red

    assert blueness("pastures, glorious sunny weather") > 0.25
    assert blueness("pastures lost in fog") < 0.1
    assert blueness("a sunny auditorium") < 0.1


def test_walls_stand_where_the_layout_puts_them(draw):
    layout = box_distances(128, (-1.2, -1.5, -1.6), (5, 3, 1.2))
    walls = wall_mask(layout)
    picture = draw("an empty hall with blue walls", layout=layout)
    assert (
        np.argmax([outline_contrast(picture, np.roll(walls, n, 1)) for n in range(0, 256, 8)]) == 0
    )
    assert np.mean(ceiling_offsets(picture, walls) <= 2) > 0.75


def test_seeds_differ_and_the_wrap_has_no_seam(draw):
    first = draw("a kitchen", 1)
    second = draw("a kitchen", 2)
    assert np.abs(first - second).mean() > 0.03
    for picture in (first, second):
        steps = np.abs(picture - np.roll(picture, 1, 1)).mean((0, 2))
        assert steps[0] <= steps[1:].max()
