"""Loading, describing and results need no kernel, so they are tested directly."""

from dataclasses import dataclass
from datetime import date

import pytest

from lockgate.capabilities.frames import encode
from lockgate.capabilities.manifest import Plugin
from lockgate.capabilities.requests import MAX_ITEMS, MAX_RESULT
from lockgate.capabilities.specs import Need
from lockgate.workers import Item, ToolError
from lockgate.workers.plugins import describe, load
from lockgate.workers.rehearsal import Rehearsal
from lockgate.workers.results import returned

HEAD = "from typing import Annotated\nfrom pydantic import Field\nfrom lockgate.workers import *\n"


@pytest.fixture
def described(tmp_path):
    def described(source, encoding="utf-8"):
        (tmp_path / "calendar.py").write_text(source, encoding)
        return describe(load(Plugin(path=str(tmp_path / "calendar.py"))))

    return described


def test_parameter_types_are_the_manifest(described):
    Rehearsal()
    source = """
@tool(irreversible=True)
def act(api: Annotated[Service, "weather", "GET /v1/*"], urls: list[Url],
        days: Annotated[int, "How many.", Field(ge=1)] = 1, at: Folder = Folder.default(".")):
    "Does it."
"""
    (spec,) = described(HEAD + source).tools
    assert (spec.description, spec.irreversible) == ("Does it.", True)
    assert spec.needs == (
        Need(parameter="api", kind="service", service="weather", allow=("GET /v1/*",)),
        Need(parameter="urls", kind="url"),
        Need(parameter="at", kind="folder", default="."),
    )
    properties = spec.parameters["properties"]
    assert list(properties) == ["urls", "days", "at"]
    assert properties["days"] == {"type": "integer", "description": "How many.", "minimum": 1, "default": 1}
    assert properties["urls"]["items"] == {"type": "string"}


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("@tool\ndef act(x): ...", "x has no type annotation"),
        ("@tool\ndef act(*rest: int): ...", "*rest cannot be passed by name"),
        ("@tool\ndef act(): ...\n@tool\ndef act(): ...", "2 tools named act"),
        ("@tool\ndef act(api: Service): ...", "must name one service"),
        ("@tool\ndef act(x: dict[str, Url]): ...", "a parameter of its own"),
        ("@tool\ndef act(x: 'Missing'): ...", "'Missing' is not defined"),
        ("", "no tools"),
        ("raise SystemExit(3)", "SystemExit: 3 (calendar.py, line 4)"),
        ("def (", "calendar.py, line 4"),
    ],
)
def test_a_faulty_plugin_gets_one_clear_line(described, source, reason):
    failure = described(HEAD + source)
    assert reason in failure.reason
    assert "\n" not in failure.reason


@pytest.mark.parametrize(("first", "encoding"), [("", "utf-8-sig"), ("# coding: cp1252\n", "cp1252")])
def test_source_is_decoded_as_python_does(described, first, encoding):
    assert described(f"{first}{HEAD}@tool\ndef act(): 'Café'", encoding).tools[0].description == "Café"


def test_a_package_folder_may_import_its_own_modules(tmp_path):
    package = tmp_path / "my_toolbox"
    package.mkdir()
    (package / "__init__.py").write_text("from . import one\nimport my_toolbox.two")
    for name in ("one", "two"):
        (package / f"{name}.py").write_text(f"{HEAD}@tool\ndef {name}(): ...")
    assert [spec.name for spec in describe(load(Plugin(path=str(package)))).tools] == ["one", "two"]


def test_data_becomes_json():
    @dataclass
    class Visit:
        city: str
        day: date

    (item,) = returned([Visit("Malmö", date(2024, 5, 1))]).items
    assert item.text == '[{"city": "Malmö", "day": "2024-05-01"}]'


def test_items_keep_their_labels():
    first, second = returned([Item("a", level="confidential", topics=["hr"]), Item("b", readers=[])]).items
    assert (first.level, first.topics, first.readers, second.readers) == ("confidential", ("hr",), None, ())


@pytest.mark.parametrize("value", ["a\ud800", {"a": "\udfff"}, Item("\ud800", authors=["\ud800"])])
def test_lone_surrogates_fit_in_a_frame(value):
    assert b"\\\\ud" in encode(returned(value))


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (["x" * MAX_RESULT], "the limit is 1,000,000"),
        ([Item("x")] * (MAX_ITEMS + 1), "the limit is 1,000"),
        ({"found": Item("x", level="confidential")}, "Items alone"),
        (Item("x", level="top secret"), "bad label"),
        (object(), "no JSON form"),
    ],
)
def test_a_result_that_cannot_be_sent_says_why(value, reason):
    with pytest.raises(ToolError, match=reason):
        returned(value)
