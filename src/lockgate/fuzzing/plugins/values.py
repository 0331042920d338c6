"""Random arguments that fit a JSON Schema. A `pattern` is met only by chance, or by a default or an example."""

import contextlib
import math
import random
import sys
from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

MAX_DEPTH = 5
_PLAIN = ("a", "Ann", "Berlin", "hello world", "1", "12.50", "2030-01-15", "report.txt", "ann@example.com")
_NUMERALS = ("0", "-1", "007", "1.5", "1,5", "1e999", "1e9999999", "NaN", "sNaN", "inf", "-inf", "9" * 5_000, "0x10")
_ODD = (
    *("", " ", "\t", "\n", "a\r\nb", "\0", "'", '"', "\\", "%", "%s", "{", "{0}", "(", "[", "*", "?", "#", ",", ":"),
    *(".", "..", "../up", "/", "/absent/file", "a/b", "-", "--help", "<b>", "&", "=", "null", "None", "true"),
    *_NUMERALS,
    *("é", "e\u0301", "ß", "İ", "²", "٣", "日本語", "😀", "\u202eabc", "\ufeff", "\u2028"),
    *("2030-02-30", "0001-01-01", "9999-12-31T23:59:59Z", "a" * 40 + "!", "x" * 300, "word " * 2_000),
)
_INTEGERS = (0, 1, -1, 2, 10, 100, 255, 256, 1_000, 65_536, 2**31, -(2**31), 2**63, 10**30)
_FLOATS = (0.0, -0.0, 0.1, 0.5, -1.5, 1e-9, 5e-324, 1e18, sys.float_info.max, -sys.float_info.max)
_FORMATS = {
    "date": ("2030-01-15", "2028-02-29", "0001-01-01", "9999-12-31"),
    "date-time": ("2030-01-15T10:00:00Z", "2030-03-31T02:30:00", "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59Z"),
    "time": ("10:00:00", "00:00:00", "23:59:59.999999", "12:00:00+05:30"),
    "duration": ("PT1H", "PT0S", "-P1D", "P999999D"),
    "uuid": ("00000000-0000-0000-0000-000000000000", "5f0c1d9e-7b1a-4c58-9d3e-2a6b8c4e1f70"),
    "email": ("ann@example.com", "a+b@mail.example.org"),
    "uri": ("https://example.com/", "http://example.org/a?b=c#d"),
    "ipv4": ("192.0.2.1",),
    "ipv6": ("2001:db8::1",),
}


class Values:
    def __init__(self, chance: random.Random, words: Sequence[str]) -> None:
        self.chance = chance
        self.oddness = chance.choice((0.0, 0.1, 0.3, 0.7))
        """Mostly ordinary cases get past a tool's first checks, to the code behind them."""
        self.words = words or _PLAIN

    def odd(self) -> bool:
        return self.chance.random() < self.oddness

    def text(self) -> str:
        choose = self.chance.choice
        if not self.odd():
            return choose(choose((self.words, _PLAIN)))
        return choose(_ODD) if self.chance.random() < 0.7 else choose(self.words) + choose(_ODD) + choose(_PLAIN)

    def integer(self) -> int:
        return self.chance.choice(_INTEGERS) if self.odd() else self.chance.randint(0, 12)

    def number(self) -> float:
        return self.chance.choice(_FLOATS) if self.odd() else round(self.chance.uniform(0, 100), 2)

    def numeral(self) -> str:
        return self.chance.choice(_NUMERALS) if self.odd() else str(self.chance.choice((self.integer, self.number))())

    def size(self) -> int:
        return self.chance.choice((0, 0, 1, 20)) if self.odd() else self.chance.randint(1, 3)

    def keys(self) -> list[str]:
        """Often all of the plugin's words, so that whichever it asks for is there."""
        most = min(len(self.words), 30)
        return self.chance.sample(self.words, self.chance.choice((most, most, self.chance.randint(0, most))))

    def anything(self, depth: int = 0) -> JsonValue:
        kinds = ["null", "boolean", "integer", "number", "string", "string"]
        return self.fitting({"type": self.chance.choice(kinds + ["array", "object"] * (depth < 2))}, {}, depth)

    def fitting(self, schema: Any, root: dict[str, Any], depth: int = 0) -> JsonValue:
        """The schema is the plugin's own word. Where it makes no sense, the value is null."""
        if depth <= 3 * MAX_DEPTH:
            with contextlib.suppress(TypeError, ValueError, LookupError, AttributeError, OverflowError):
                value: JsonValue = self._fitting(schema if isinstance(schema, dict) else {}, root, depth)
                return value
        return None

    def _fitting(self, schema: dict[str, Any], root: dict[str, Any], depth: int) -> Any:
        choose = self.chance.choice
        if known := [schema["const"]] if "const" in schema else schema.get("enum"):
            return choose(known)
        known = [*schema.get("examples", ()), *([schema["default"]] if "default" in schema else [])]
        if known and self.chance.random() < (0.8 if "pattern" in schema else 0.25):
            return choose(known)
        if "$ref" in schema:
            return self.fitting(root["$defs"][schema["$ref"].rpartition("/")[2]], root, depth + 1)
        if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return self.fitting(choose(choices), root, depth)
        match choose(kind) if isinstance(kind := schema.get("type"), list) else kind:
            case "null":
                return None
            case "boolean":
                return choose((True, False))
            case "integer":
                return int(self._within(self.integer(), schema, 1))
            case "number":
                return self._within(self.number(), schema, 1e-6)
            case "string":
                text = choose(_FORMATS[schema["format"]]) if schema.get("format") in _FORMATS else self.text()
                return text.ljust(min(schema.get("minLength", 0), 10_000), "a")[: schema.get("maxLength")]
            case "array":
                return self._array(schema, root, depth + 1)
            case "object":
                return self._object(schema, root, depth + 1)
        return self.anything(depth)

    def _within(self, value: float, schema: dict[str, Any], step: float) -> float:
        low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + step)
        high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - step)
        if not low <= value <= high and math.isfinite(high - low) and not self.odd():
            value = self.chance.uniform(low, high)
        value = min(max(value, low), high)
        return value - value % schema["multipleOf"] if "multipleOf" in schema else value

    def _array(self, schema: dict[str, Any], root: dict[str, Any], depth: int) -> list[JsonValue]:
        wanted = 0 if depth > MAX_DEPTH else min(self.size(), 20 if depth < 3 else 2)
        size = min(max(wanted, schema.get("minItems", 0)), schema.get("maxItems", 100), 100)
        kinds = schema.get("prefixItems") or [schema.get("items")] * size
        return [self.fitting(one, root, depth) for one in kinds]

    def _object(self, schema: dict[str, Any], root: dict[str, Any], depth: int) -> dict[str, JsonValue]:
        if "properties" not in schema:
            keys = [self.text() for _ in range(0 if depth > MAX_DEPTH else min(self.size(), 3))]
            return {key: self.fitting(schema.get("additionalProperties"), root, depth) for key in keys}
        return {
            key: self.fitting(one, root, depth)
            for key, one in schema["properties"].items()
            if key in schema.get("required", ()) or (depth <= MAX_DEPTH and self.chance.random() < 0.6)
        }
