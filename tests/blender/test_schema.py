"""Holds the add-on's side of the HTTP interface to the backend's own schema."""

from dataclasses import fields
from types import NoneType, UnionType
from typing import Literal, get_args, get_origin, get_type_hints

import httpx
import pytest

JSON_TYPES = {str: "string", bytes: "string", int: "integer", float: "number", bool: "boolean"}
JSON_TYPES |= {list: "array", tuple: "array", dict: "object", NoneType: "null"}
PROPERTY_TYPES = {
    "STRING": "string",
    "ENUM": "string",
    "INT": "integer",
    "FLOAT": "number",
    "BOOLEAN": "boolean",
}


@pytest.fixture(scope="module")
def schemas(server):
    return httpx.get(f"{server.url}/openapi.json", trust_env=False).json()["components"]["schemas"]


@pytest.fixture(scope="module")
def request_fields(schemas):
    return schemas["ExploreRequest"]["properties"] | schemas["GenerateRequest"]["properties"]


def alternatives(field):
    return field.get("anyOf", [field])


def json_types(annotation):
    if get_origin(annotation) is UnionType:
        return {kind for member in get_args(annotation) for kind in json_types(member)}
    return (
        {"string"}
        if get_origin(annotation) is Literal
        else {JSON_TYPES[get_origin(annotation) or annotation]}
    )


def test_every_field_that_it_sends_is_one_that_the_backend_takes(addon, request_fields):
    schema = addon("link.schema")
    for name, annotation in get_type_hints(schema.Request).items():
        assert json_types(annotation) <= {
            one["type"] for one in alternatives(request_fields[name])
        }, name
    assert request_fields["prompt"]["maxLength"] == schema.MAX_PROMPT


def test_no_setting_can_take_a_value_that_the_backend_refuses(addon, scene, request_fields):
    for name in (
        *addon("settings").SENT,
        "layout_strength",
        "strength",
        "step_length",
        "step_count",
    ):
        setting = scene.panfusion.bl_rna.properties[name]
        theirs = alternatives(request_fields[name])[0]
        assert PROPERTY_TYPES[setting.type] == theirs["type"], name
        if setting.type == "ENUM":
            assert [item.identifier.lower() for item in setting.enum_items] == theirs["enum"]
        if setting.type in ("INT", "FLOAT"):
            assert round(setting.hard_max, 4) <= theirs["maximum"], name
            if name != "size":  # 0 is its default, and is not sent
                assert round(setting.hard_min, 4) >= theirs.get(
                    "minimum", theirs.get("exclusiveMinimum")
                ), name


def test_a_setting_is_sent_unless_both_sides_have_the_same_default(addon, scene, request_fields):
    sent_options = addon("jobs.order").sent_options
    assert sent_options(scene.panfusion) == {}
    for name in addon("settings").SENT:
        ours = getattr(scene.panfusion, name)
        assert (
            str(ours or None).lower() == str(request_fields[name].get("default") or None).lower()
        ), name
    scene.panfusion.quality = "DRAFT"
    scene.panfusion.detail = 0.6
    scene.panfusion.model = " starter "
    assert sent_options(scene.panfusion) == {"quality": "draft", "detail": 0.6, "model": "starter"}


@pytest.mark.parametrize("name", ["Status", "Listing", "Job"])
def test_every_field_that_it_reads_is_one_that_the_backend_gives(addon, schemas, name):
    for field in fields(getattr(addon("link.schema"), name)):
        theirs = schemas[name]["properties"][field.name]
        assert json_types(field.type) == {one["type"] for one in alternatives(theirs)}, field.name
        if get_origin(field.type) is Literal:
            assert list(get_args(field.type)) == theirs["enum"]
