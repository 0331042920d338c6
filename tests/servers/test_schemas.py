"""Tools' names and schemas against the providers' rules, written here from their errors and llama.cpp's source."""

import importlib
import pkgutil
import re

import jsonschema
import pytest

from lockgate.workers import tools
from lockgate.workers.declare import declared
from lockgate.workers.gate.calls.catalog import _delegate
from lockgate.workers.gate.calls.mcp_schemas import TooComplex, portable
from lockgate.workers.gate.calls.mcp_tools import offered_names
from lockgate.workers.signatures import Signature

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
# The fields of Gemini's Schema, and additionalProperties, which its JSON Schema form takes too.
GEMINI = {
    *("type", "format", "title", "description", "nullable", "enum", "default", "example", "anyOf", "pattern"),
    *("items", "minItems", "maxItems", "minLength", "maxLength", "minimum", "maximum"),
    *("properties", "required", "minProperties", "maxProperties", "additionalProperties"),
}


def parts(schema):
    yield schema
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for one in (*inner, *([schema["items"]] if "items" in schema else [])):
        yield from parts(one)


def check_for_anthropic_openai_and_llama(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "const", "not"}
    assert all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in schema.get("properties", ()))
    for part in parts(schema):
        assert part.get("type") != "array" or "items" in part
        pattern = part.get("pattern", "^$")
        assert pattern[0] + pattern[-1] == "^$" and not re.search(r"\\[A-Za-z0-9]|\(\?", pattern)
        assert all(part.get(bound, 0) <= 1_500 for bound in ("minLength", "maxLength", "minItems", "maxItems"))


def bundled():
    for module in pkgutil.iter_modules(tools.__path__):
        importlib.import_module(f"{tools.__name__}.{module.name}")
    ours = (one for one in declared if one.function.__module__.startswith(tools.__name__))
    return [_delegate(), *(Signature(one).spec() for one in ours)]


def test_every_bundled_schema_passes_each_providers_rules():
    specs = bundled()
    assert len(specs) > 20
    for spec in specs:
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", spec.name) and 0 < len(spec.description) <= 1_024
        check_for_anthropic_openai_and_llama(spec.parameters)
        for part in parts(spec.parameters):
            assert part.keys() <= GEMINI and ("anyOf" in part or isinstance(part["type"], str)), spec.name
            assert all(isinstance(one, str) for one in part.get("enum", ())), spec.name
            assert set(part.get("required", ())) <= part.get("properties", {}).keys(), spec.name


def branch(required=(), **properties):
    return {"type": "object", "properties": properties, "required": [*required]}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "words"),
    [
        (
            branch(id=NUMBER, name=TEXT) | {"anyOf": [{"required": ["id"]}, {"required": ["name"]}]},
            [{"id": 1}, {"name": "a"}],
            {"id": "a"},
            "Give id; or name.",
        ),
        (
            {"oneOf": [branch(["do", "n"], do={"const": "add"}, n=NUMBER), branch(["do"], do={"const": "list"})]},
            [{"do": "add", "n": 1}, {"do": "list"}],
            {"do": "drop"},
            "Give do = 'add' and n; or do = 'list'.",
        ),
        (
            {"allOf": [{"$ref": "#/$defs/A"}, branch(["b"], b=TEXT)], "$defs": {"A": branch(["a"], a=NUMBER)}},
            [{"a": 1, "b": "x"}],
            {"b": "x"},
            "",
        ),
        (
            {"anyOf": [branch(a=NUMBER), branch(b={"$ref": "#/anyOf/0/properties/a"})]},
            [{"a": 1}, {"b": 2}],
            {"b": "x"},
            "",
        ),
        ({"$ref": "#/$defs/A", "$defs": {"A": branch(a=NUMBER, inner={"$ref": "#/$defs/A"})}}, [{}], {"a": "x"}, ""),
        (
            branch(day=TEXT | {"pattern": r"^\d+$"}, pattern=TEXT | {"pattern": "^[a-z]+$", "maxLength": 5_000}),
            [{"day": "7", "pattern": "a"}],
            {"pattern": "7"},
            "",
        ),
    ],
)
def test_a_servers_schema_is_made_one_object_that_allows_all_it_did(schema, good, bad, words):
    offered, added = portable(schema)
    check_for_anthropic_openai_and_llama(offered)
    old, new = map(jsonschema.Draft202012Validator, (schema, offered))
    assert all(old.is_valid(one) and new.is_valid(one) and one.keys() <= offered["properties"].keys() for one in good)
    assert not new.is_valid(bad) and added == words


def test_an_ordinary_schema_is_offered_as_it_is():
    schema = branch(["a"], a={"anyOf": [TEXT, {"type": "null"}], "default": {"pattern": r"\d"}})
    assert portable(schema) == (schema, "")


def test_branches_that_multiply_are_refused():
    steps = {f"s{at}": {"allOf": [{"$ref": f"#/$defs/s{at + 1}"}] * 2} for at in range(40)}
    with pytest.raises(TooComplex):
        portable({"$ref": "#/$defs/s0", "$defs": steps})


def test_the_first_of_tools_with_one_name_keeps_it():
    long = "x" * 62
    names = offered_names("s", [f"{long}_read", f"{long}_drop", "a.b", "a_b", "c"])
    assert (names[f"{long}_read"], names["a.b"], names["c"]) == (f"s__{'x' * 61}", "s__a_b", "s__c")
    assert len(set(names.values())) == 5 and all(re.fullmatch(r"s__\w{1,61}", one) for one in names.values())
    taken = names["a_b"].removeprefix("s__")
    names = offered_names("s", ["a.b", "a_b", taken])
    assert names[taken] == f"s__{taken}" != names["a_b"]
