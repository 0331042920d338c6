"""What is public is what the manual says: no name, method, option, key or tool is in one and not the other."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import typing

import pytest
from pydantic import BaseModel
from typer.main import get_command

import lockgate
from lockgate import testing, workers
from lockgate.cli.app import COMMANDS
from lockgate.workers import tools
from lockgate.workers.declare import declared
from lockgate.workers.handles import Handle
from lockgate.workers.policy.schema import Document
from lockgate.workers.signatures import Signature
from tests.manual import PAGES, ROOT, blocks, spans

API, SDK, COMMAND_LINE = (ROOT / "docs" / name for name in ("python-api.md", "writing-tools.md", "command-line.md"))

# How a handle declares itself to the runtime.
INTERNAL = {"access", "gather", "hint", "kind", "takes", "tokens"}


def words(*pages):
    code = [text for page in pages for text in (*spans(page), *blocks(page, "(?:python|toml|sh)"))]
    return set(re.findall(r"-*\w[\w-]*", " ".join(code)))


def members(value):
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    ours = [vars(base) for base in inspect.getmro(value) if base.__module__.startswith("lockgate")]
    return {name for names in (fields, *ours) for name in names if not name.startswith("_")}


@pytest.mark.parametrize("module", [lockgate, testing, workers], ids=lambda module: module.__name__)
def test_the_listed_names_are_those_exported(module):
    rows = re.findall(rf"^\| `{module.__name__}` \|(.*)", API.read_text(), re.M)
    assert sorted(re.findall(r"`(\w+)`", "".join(rows))) == sorted(module.__all__)
    assert all(hasattr(module, name) for name in module.__all__)


@pytest.mark.parametrize(
    ("module", "page"), [(lockgate, API), (testing, API), (workers, SDK)], ids=["api", "kit", "sdk"]
)
def test_each_method_of_a_public_class_is_described(module, page):
    classes = [value for name in module.__all__ if inspect.isclass(value := getattr(module, name))]
    found = {
        (one.__name__, name)
        for one in classes
        if not issubclass(one, BaseModel)
        for name in members(one) - (INTERNAL if issubclass(one, Handle) else set())
    }
    described = words(page)
    assert found and [pair for pair in sorted(found) if pair[1] not in described] == []


def test_each_command_and_option_is_described():
    def names(command):
        yield from (name for one in command.params for name in (*one.opts, *one.secondary_opts) if name[0] == "-")
        for name, inner in getattr(command, "commands", {}).items():
            yield from (name, *names(inner))

    commands = [get_command(importlib.import_module(f"lockgate.cli.{name}").app) for name in COMMANDS]
    found = {*COMMANDS, *(name for command in commands for name in names(command))}
    assert found - words(COMMAND_LINE, ROOT / "docs/dashboard.md") == set()


def test_each_key_of_the_policy_is_described():
    def keys(annotation):
        if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
            for name, field in annotation.model_fields.items():
                yield from (name, *keys(field.annotation))
        for inner in typing.get_args(annotation):
            yield from keys(inner)

    assert {"mode", "keep_days", "ca_file"} <= (found := set(keys(Document)))
    assert found - words(*PAGES) == set()


def test_each_bundled_tool_is_described_with_its_own_parameters():
    for module in pkgutil.iter_modules(tools.__path__):
        importlib.import_module(f"{tools.__name__}.{module.name}")
    bundled = [one for one in declared if one.function.__module__.startswith(tools.__name__)]
    actual = {one.name: set(Signature(one).spec().parameters["properties"]) for one in bundled}
    calls = [re.fullmatch(r"(\w+)\(([\w, ]*)\)", span) for page in PAGES for span in spans(page)]
    described = {(call[1], frozenset(re.findall(r"\w+", call[2]))) for call in calls if call}
    assert actual and {name: given for name, given in actual.items() if (name, frozenset(given)) not in described} == {}
