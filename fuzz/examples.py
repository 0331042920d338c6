"""Instances of a JSON Schema, so that a new kind of message has a seed as soon as it has a class."""

import re
from typing import Any

Schema = dict[str, Any]

_STRINGS = ("/a", "a", "a/b", "GET /a", "mcp-a")
"""A string is the first of these that fits its pattern."""
_PLAIN = {"boolean": True, "null": None, "integer": 1, "number": 1.5}


def examples(schema: Schema, definitions: dict[str, Schema]) -> list[Any]:
    """Every field is present, and every alternative appears in some example."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return examples(definitions[name], {other: one for other, one in definitions.items() if other != name})
    if "const" in schema:
        return [schema["const"]]
    if "enum" in schema:
        return list(schema["enum"])
    if alternatives := schema.get("oneOf") or schema.get("anyOf"):
        return [example for one in alternatives for example in examples(one, definitions)]
    match schema.get("type"):
        case "object":
            keys = schema.get("propertyNames", {}).get("enum", ["a"])
            fields = schema.get("properties") or dict.fromkeys(keys, _schema_of(schema.get("additionalProperties")))
            return [dict(zip(fields, row, strict=True)) for row in _rows(list(fields.values()), definitions)]
        case "array" if (inner := schema.get("items", {}).get("$ref")) and inner.rpartition("/")[2] not in definitions:
            return [[]]  # It is a list of the message that holds it.
        case "array":
            return _rows(schema.get("prefixItems") or [schema.get("items", {})], definitions)
        case "string" if schema.get("format", "").startswith("base64"):
            return ["AP8="]
        case "string" if schema.get("format") == "date":
            return ["2030-01-02"]
        case "string":
            return [next(text for text in _STRINGS if re.search(schema.get("pattern", ""), text))]
        case None:
            return [[1, "a", {"b": None}]]
        case kind:
            return [schema.get("minimum", _PLAIN[kind])]


def _schema_of(values: Schema | bool | None) -> Schema:
    return values if isinstance(values, dict) else {}


def _rows(columns: list[Schema], definitions: dict[str, Schema]) -> list[list[Any]]:
    choices = [examples(column, definitions) for column in columns]
    return [[one[row % len(one)] for one in choices] for row in range(max(map(len, choices)))]
