"""One field describes an option for the command, batches and HTTP."""

import json
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pytest
from panfusion_backend.batch.rows import COLUMNS
from panfusion_backend.commands.flags import add_flags
from panfusion_backend.commands.options import Parser, request_options
from panfusion_backend.tasks.options import Metavar
from panfusion_backend.tasks.requests import REQUESTS, GenerateRequest, TaggedRequest
from panfusion_backend.tasks.validation import build, describe
from pydantic import Field, TypeAdapter, ValidationError

read_json = TypeAdapter(TaggedRequest).validate_json


def test_a_new_field_is_a_flag_with_its_help_its_range_and_its_type():
    class Extended(GenerateRequest):
        haze: float = Field(0.25, ge=0, le=1, description="how misty")
        sun: Annotated[tuple[float, ...] | None, Metavar("DEGREES")] = Field(
            None, description="where"
        )
        season: Literal["summer", "winter"] = Field("summer", description="when")
        clouds: int = Field(0, le=8, description="how many")
        birds: bool = Field(True, description="paint birds")

    parser = Parser()
    add_flags(parser, Extended)
    args = parser.parse_args(
        ["a loft", "--haze", "0.5", "--sun", "10", "20", "--season", "winter", "--no-birds"]
    )
    request = build(Extended, **request_options(args, Extended))
    assert (request.haze, request.sun, request.season, request.birds) == (
        0.5,
        (10, 20),
        "winter",
        False,
    )
    shown = " ".join(parser.format_help().split())
    for words in (
        "how misty (from 0 to 1; default: 0.25)",
        "how many (up to 8; default: 0)",
        "--sun DEGREES",
        "{summer,winter}",
        "do not paint birds",
    ):
        assert words in shown


@pytest.mark.parametrize("task", REQUESTS)
def test_the_manual_names_every_flag(task):
    parser = Parser()
    add_flags(parser, REQUESTS[task])
    manual = "".join(
        page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md")
    )
    flags = [
        word.strip("[],")
        for word in parser.format_usage().split()
        if word.strip("[").startswith("--")
    ]
    assert [flag for flag in flags if f"`{flag}" not in manual] == []


def test_the_jobs_that_0_3_0_left_waiting_still_open():
    lines = Path(__file__).with_name("requests_0.3.0.jsonl").read_text().splitlines()
    generate, enhance, explore = map(read_json, lines)
    assert (generate.prompt, generate.layout, generate.layout_strength) == ("a loft", b"room", 0.5)
    assert (enhance.task, enhance.image, enhance.size) == ("enhance", b"picture", 128)
    assert (explore.step_count, explore.format) == (1, "zip")
    for request in (generate, enhance, explore):
        assert read_json(request.model_dump_json()) == request


@pytest.mark.parametrize(
    ("given", "refusal"),
    [
        ({"task": "paint"}, "task: it must be one of generate, enhance, explore"),
        ({"task": "enhance"}, "image: it is missing"),
        ({"task": "enhance", "image": "", "mask": ""}, "mask: only for the task 'generate'"),
        (
            {"task": "explore", "image": "", "detail": 0.3},
            "detail: only for the task 'generate' or 'enhance'",
        ),
        (
            {"prompt": "a loft", "outside": "", "sun_places": [[0, 90]]},
            "sun_places: Input should be less than or equal to 89",
        ),
    ],
)
def test_a_refusal_names_the_field(given, refusal):
    with pytest.raises(ValidationError) as error:
        read_json(json.dumps(given))
    assert describe(error.value.errors()) == refusal


def test_a_row_with_every_setting_keeps_the_name_that_0_3_0_gave_it(command, tmp_path):
    np.save(tmp_path / "room.npy", np.ones((4, 8), np.float32))
    heading = (
        "prompt,negative_prompt,seed,layout,layout_strength,size,steps,guidance,quality,detail"
    )
    (tmp_path / "list.csv").write_text(
        f"{heading}\na café,fog,3,room.npy,0.5,128,4,3,DRAFT,0.2", "utf-8"
    )
    flags = ["--views", "--no-repair", "--upscaler", "plain", "--format", "hdr"]
    said = command("batch", tmp_path / "list.csv", "-o", tmp_path / "out", "--check", *flags)
    assert json.loads(said.out)["file"] == "a-café-c03d22de.hdr"


def test_the_manual_names_every_column():
    page = (Path(__file__).parents[2] / "docs/batch.md").read_text("utf-8")
    assert [column for column in COLUMNS if f"`{column}`" not in page] == []
