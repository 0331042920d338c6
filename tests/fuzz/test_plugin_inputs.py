"""The plugin fuzzer's inputs fit a tool's schema, and depend only on the seed."""

import random
from datetime import date, datetime, timedelta
from enum import Enum
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, TypeAdapter
from pydantic_core import to_json

from lockgate.capabilities.specs import Need, ToolSpec
from lockgate.fuzzing.plugins.generating import call_of, stays_in_scratch
from lockgate.fuzzing.plugins.values import Values


class Colour(Enum):
    RED = "red"


class Tree(BaseModel):
    colour: Colour
    branches: list["Tree"] = []


@pytest.mark.parametrize(
    "annotation",
    [
        Annotated[int, Field(gt=1_000, le=1_010)],
        Annotated[int, Field(multiple_of=7)],
        Annotated[float, Field(gt=0, lt=1)],
        Annotated[str, Field(min_length=3, max_length=5)],
        Annotated[list[bool], Field(min_length=2, max_length=2)],
        dict[str, list[int | None]],
        tuple[date, datetime, timedelta, UUID],
        Literal["a", 2],
        Tree,
        Any,
    ],
    ids=str,
)
def test_values_fit_their_schema(annotation):
    schema = (adapter := TypeAdapter(annotation)).json_schema()
    values = {to_json(Values(random.Random(seed), ["word"]).fitting(schema, schema)) for seed in range(100)}
    assert len([adapter.validate_json(one) for one in values]) > 1


@pytest.mark.parametrize(
    "schema", [{"$ref": "#/$defs/absent"}, {"type": "integer", "minimum": "a"}, {"$ref": "#/$defs/loop"}]
)
def test_a_schema_that_makes_no_sense_gives_null(schema):
    assert Values(random.Random(0), []).fitting(schema, {"$defs": {"loop": {"$ref": "#/$defs/loop"}}}) is None


def test_a_seed_fixes_the_call_and_a_default_is_never_left_to_apply():
    page = Need(parameter="page", kind="url", default="https://example.com/")
    properties = {"page": {"type": "string", "default": page.default}, "file": {"type": "string"}}
    needs = (page, Need(parameter="file", kind="readable_file"))
    spec = ToolSpec(name="one", description="", parameters={"type": "object", "properties": properties}, needs=needs)
    first, again = ([call_of(spec, random.Random(seed), ["word"], ()) for seed in range(100)] for _ in range(2))
    assert first == again and len({one.model_dump_json() for one in first}) > 50
    assert all(stays_in_scratch(spec, one) for one in first)
    assert not stays_in_scratch(spec, first[0].model_copy(update={"arguments": {}}))
