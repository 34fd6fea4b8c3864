"""`panfusion evaluate`, with small random judges."""

import json

import numpy as np
import pytest
import torch
import transformers
from families import write_tokenizer
from PIL import Image
from support import box_distances

from panfusion.evaluation.measures import Judge, frechet
from panfusion.evaluation.networks import Choice, Networks
from panfusion.evaluation.outline import wall_mask
from panfusion.training.data import Panoramas
from panfusion.training.examples import find_examples


@pytest.fixture(scope="module")
def judges(tmp_path_factory):
    folder = tmp_path_factory.mktemp("judges")
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    classifier = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16], depths=[1], num_labels=5
    )
    transformers.ResNetForImageClassification(classifier).save_pretrained(folder / "net")
    write_tokenizer(folder / "clip", "!")
    clip = transformers.CLIPConfig(
        text_config=small | {"vocab_size": 514, "eos_token_id": 2}, vision_config=small
    )
    transformers.CLIPModel(clip).save_pretrained(folder / "clip")
    return Choice(str(folder / "net"), str(folder / "net"), str(folder / "clip"), 32)


@pytest.fixture
def rooms(tmp_path):
    rng = np.random.default_rng(0)
    (folder := tmp_path / "rooms").mkdir()
    for number in range(6):
        layout = box_distances(128, -rng.uniform(1, 3, 3), rng.uniform(1, 3, 3))
        picture = np.where(wall_mask(layout)[..., None], rng.integers(256, size=3), 120).astype(
            np.uint8
        )
        Image.fromarray(picture).save(folder / f"{number}.png")
        np.save(folder / f"{number}.layout.npy", layout)
        (folder / f"{number}.txt").write_text("an empty hall with blue walls")
    return folder


def test_the_frechet_distance_of_two_normals():
    samples = torch.randn(20_000, 4, generator=torch.Generator().manual_seed(0))
    assert frechet(samples, 2 * samples + 3) == pytest.approx(4 * (3**2 + (2 - 1) ** 2), rel=0.02)


def test_each_measure_notices_its_own_fault(judges, rooms, tmp_path):
    data = Panoramas.load(find_examples(rooms), 128, tmp_path)
    judge = Judge(data, Networks(judges, torch.device("cpu")))
    real = np.array(data.pixels)

    def score(pictures):
        return {
            figure.name: figure.value
            for figure in judge.score(np.ascontiguousarray(pictures), real[:2])
        }

    same = score(real)
    swapped = score(np.roll(real, 1, 0))
    assert [
        same[name] for name in ("layout adherence", "prompt adherence", "difference between seeds")
    ] == [1, 1, 0]
    assert max(swapped["layout adherence"], swapped["prompt adherence"]) < 0.7
    ramped = score((real * np.linspace(0.3, 1, 256)[:, None]).astype(np.uint8))
    for name in (
        "Fréchet distance, panoramas",
        "Fréchet distance, 20 random views",
        "FAED",
        "seam",
        "pole",
    ):
        assert ramped[name] > 10 * same[name] + 1e-6, name
    repeated = score(np.tile(real[:, :, :64], (1, 1, 4, 1)))
    assert repeated["repetition between views"] > same["repetition between views"]


@pytest.mark.slow
def test_the_command_writes_json_a_table_and_a_sheet(command, judges, rooms, tmp_path):
    def evaluate(clip):
        options = [
            "--features",
            judges.features,
            "--classifier",
            judges.classifier,
            "--clip",
            clip,
            "--side",
            32,
        ]
        said = command(
            "evaluate",
            "--data",
            rooms,
            "-o",
            tmp_path / "out",
            "--count",
            4,
            "--steps",
            6,
            *options,
        ).out
        report = json.loads((tmp_path / "out/report.json").read_text())
        return said, report["settings"], {figure["name"]: figure for figure in report["figures"]}

    said, settings, figures = evaluate(judges.clip)
    assert (settings["model"], settings["count"], said) == (
        "starter",
        4,
        (tmp_path / "out/report.md").read_text("utf-8"),
    )
    assert all(np.isfinite(figure["value"]) for figure in figures.values())
    assert "not the paper's features" in figures["Fréchet distance, panoramas"]["note"]
    assert figures["layout adherence"]["value"] > 0.9
    assert Image.open(tmp_path / "out/sheet.jpg").size == (3 * 388, 4 * 212)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "report.json",
        "report.md",
        "sheet.jpg",
    ]
    assert evaluate(tmp_path / "rooms")[2]["CLIP score"]["note"].startswith(
        "not measured: cannot load"
    )
    (tmp_path / "out/report.md").write_text("my notes")
    with pytest.raises(SystemExit, match=r"report\.md, which has been changed"):
        evaluate(judges.clip)
