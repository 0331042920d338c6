"""The kernel's fuzzer knows every request and every kind of process that the kernel's own source does."""

import ast
import importlib
import re
import typing
from pathlib import Path

from lockgate.capabilities.relayed import Order
from lockgate.capabilities.requests import Report, Request
from lockgate.capabilities.values import Value
from lockgate.fuzzing.kernel import tap
from lockgate.fuzzing.kernel.scenes import SCENES
from lockgate.fuzzing.kernel.target import case_of
from lockgate.kernel import monitor
from lockgate.kernel.gate import working
from lockgate.kernel.requests import calendars, imap

ROOT = Path(__file__).parents[2]
# Its table is of the front end's commands, and the front end speaks for the person.
FILES = [path for path in (ROOT / "kernel").rglob("*.py") if path != ROOT / "kernel/control.py"]
ENDINGS = {"give", "decline", "done", "compiled", "rejected"}


def kinds(classes):
    messages = [one for one in classes if isinstance(one, type) and issubclass(one, Value)]
    return {kind for one in messages if "kind" in one.model_fields for kind in literals(one)}


def literals(message):
    return typing.get_args(message.model_fields["kind"].annotation)


def tables():
    """The requests of each dictionary in the kernel whose keys are messages, and of each codec that names its own."""
    for path in FILES:
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        names = vars(importlib.import_module(f"lockgate.{name}"))
        for node in ast.walk(ast.parse(path.read_text())):
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            keys = node.keys if isinstance(node, ast.Dict) else node.args if called == "codec_of" else []
            keys = getattr(node.args[0], "elts", []) if called == "dict.fromkeys" else keys
            dotted = [ast.unparse(key) for key in keys if isinstance(key, ast.Name | ast.Attribute)]
            found = kinds(eval(one, names) for one in dotted if one.partition(".")[0] in names)
            # A scope has a kind too, and a codec of one message decodes a reply.
            is_table = "Scope" not in str(dotted) and (called != "codec_of" or len(keys) > 1)
            if is_table and (found := found - ENDINGS - kinds(typing.get_args(Report))):
                yield f"{name}:{node.lineno}", found


def test_each_table_of_requests_is_known_whole_to_one_kind_of_process():
    roles = [set(scene.role.moves) for scene in SCENES.values()]
    found = dict(tables())
    assert {"write_file", "commit", "ask_as_guest", "keep_undo", "select", "look", "post_mcp"} < set().union(
        *found.values()
    )
    assert {place: asked for place, asked in found.items() if not any(asked <= role for role in roles)} == {}
    assert kinds(typing.get_args(Request)) <= set().union(*roles)


def test_the_fuzzer_expects_of_a_process_no_more_than_its_table():
    """It takes an answer to anything else for a finding."""
    usual = {"stage", "read", "close", "raise"}
    expected = {
        "tool": kinds(monitor.TOOL),
        "judge": kinds(monitor.MODEL),
        "gate": kinds(working.WORKING),
        "explain-gate": kinds(working.LOOKING),
        "calendar-driver": kinds(calendars.DRIVER.table) | usual,
        "imap-driver": kinds(imap.driver("tools").table) | usual,
    }
    assert {name: set(SCENES[name].role.moves) for name in expected} == expected


def test_the_keepers_requests_are_known():
    served = re.search(r"yield (\{.*\})", (ROOT / "kernel/programs/copies.py").read_text())[1]
    assert set(re.findall(r'"(\w+)":', served)) == set(SCENES["keeper"].role.moves)


def test_each_kind_of_process_has_a_scene():
    paths = (path for path in (ROOT / "workers").rglob("*.py") if "def main(channel: Channel)" in path.read_text())
    parts = {".".join(path.relative_to(ROOT / "workers").with_suffix("").parts) for path in paths}
    parts = {part.removesuffix(".__init__") for part in parts}
    orders = {kind for one in typing.get_args(Order) for kind in kinds(typing.get_args(one) or [one])}
    assert {"gate.main", "drivers.fetch"} < parts and {"invoke", "judge"} < orders
    left = (parts | orders | {tap.KEEPER, tap.KEEPERS_WARDEN, tap.WARDEN}) - {one.process for one in SCENES.values()}
    assert left <= {"call_mcp"}  # an MCP client's later order


def test_the_channels_of_each_template_pass_through_the_fuzzer():
    named = {one for path in FILES for one in re.findall(r'"(lockgate\.[\w.]+\.template)"', path.read_text())}
    assert named == set(tap._CHANNELS)


def test_each_request_that_a_process_may_make_is_in_its_cases():
    for name, scene in SCENES.items():
        wanted, seed = set(scene.role.moves), 0
        while wanted and seed < 200:
            case, seed = case_of(seed, [name]), seed + 1
            wanted -= {step["kind"] for step in (*case.steps, *case.setup["ending"]["messages"])}
        assert wanted == set(), name


def test_a_seed_gives_one_case_and_consecutive_seeds_give_every_scene():
    assert case_of(3) == case_of(3) != case_of(4)
    assert [case_of(seed).setup["scene"] for seed in range(len(SCENES))] == list(SCENES)
