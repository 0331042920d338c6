"""`lockgate fuzz plugin` finds planted faults of each kind, and nothing in honest plugins."""

import collections
import json
import shutil
import sysconfig
import typing
import venv
from pathlib import Path

import pytest

from lockgate.capabilities.specs import Need
from lockgate.cli.app import dispatch
from lockgate.fuzzing.findings import Finding
from lockgate.fuzzing.plugins.entry import find_entry
from lockgate.fuzzing.plugins.target import open_plugin
from tests.manual import ROOT

pytestmark = pytest.mark.timeout(600)

PLUGINS = Path(__file__).parent / "plugins"
PATIENT = 60
"""Seconds for a call, where a busy machine must not look like a hang."""

PLANTED = {
    "divides": ("crash", "ZeroDivisionError"),
    "trusts_a_file": ("crash", "UnicodeDecodeError"),
    "trusts_a_reply": ("crash", "JSONDecodeError"),
    "trusts_a_page": ("crash", "KeyError"),
    "trusts_a_command": ("crash", "ZeroDivisionError"),
    "trusts_the_contacts": ("crash", "(faulty.py, line"),
    "segfaults": ("crash", "Segmentation fault"),
    "exits": ("crash", "ended with status 0"),
    "eats_memory": ("crash", "MemoryError"),
    "reads": ("overreach", "tried to read"),
    "writes": ("overreach", "tried to write"),
    "lists": ("overreach", "tried to list"),
    "removes": ("overreach", "tried to change"),
    "opens_a_database": ("overreach", "tried to read"),
    "opens_a_socket": ("overreach", "tried to open a socket"),
    "runs": ("overreach", "tried to run 'true' (faulty.py, line"),
    "runs_in_a_thread": ("overreach", "tried to run"),
    "calls_c": ("overreach", "the C function system"),
    "follows_its_argument": ("overreach", "outside the handle"),
    "narrows_upwards": ("overreach", "outside the folder"),
    "looks_for_secrets": ("overreach", ".env is hidden"),
    "writes_what_it_may_read": ("overreach", "writing a file"),
    "leaves_its_endpoints": ("overreach", "DELETE /now is outside"),
    "sets_a_header": ("overreach", "may not set range"),
    "sends_where_it_may_read": ("overreach", "send or write access"),
    "reads_what_it_may_move": ("overreach", "read access"),
    "reads_where_it_may_add": ("overreach", "reading a calendar"),
    "deletes_what_it_may_read": ("overreach", "changing an event"),
    "writes_a_note": ("overreach", "changing memory"),
}


def opened(path, seconds=PATIENT, only=()):
    return open_plugin(find_entry(str(path), None), seconds, only=only, ignore=(), samples=(), note=print)


def cases_of(target, tool):
    return (case for case in map(target.case, range(2_000)) if case.steps[0]["tool"] == tool)


async def first_finding(target, tool):
    for case in cases_of(target, tool):
        try:
            await target.run(case, collections.Counter())
        except Finding as finding:
            return finding
    pytest.fail(f"nothing was found in {tool}")


@pytest.fixture
def lockgate(folder, monkeypatch, capsys):
    monkeypatch.chdir(folder)

    def lockgate(*arguments):
        return dispatch(["fuzz", *map(str, arguments)]), " ".join("".join(capsys.readouterr()).split())

    return lockgate


@pytest.fixture
def fuzz(lockgate):
    return lambda *arguments: lockgate("plugin", *arguments, "--seed", 0, "--call-seconds", PATIENT)


def plugin_with(folder, body, head=""):
    (folder / "mine.py").write_text(f"from lockgate.workers import *\n{head}\n@tool\n{body}\n")
    return "mine.py"


async def test_each_planted_fault_is_found():
    async with opened(PLUGINS / "faulty.py") as target:
        for tool, (kind, words) in PLANTED.items():
            finding = await first_finding(target, tool)
            assert (tool, finding.kind) == (tool, kind)
            assert words in finding.detail


async def test_hangs_are_found():
    async with opened(PLUGINS / "faulty.py", 4, ("spins", "sleeps")) as target:
        assert [(await first_finding(target, tool)).kind for tool in ("spins", "sleeps")] == ["hang", "hang"]


async def test_every_kind_of_handle_is_served_and_its_honest_use_is_no_finding():
    async with opened(PLUGINS / "honest.py") as target:
        specs = target._specs.values()
        kinds = set(typing.get_args(Need.model_fields["kind"].annotation))
        # Only the bundled shell has background commands.
        assert {need.kind for spec in specs for need in spec.needs} == kinds - {"background"}
        for spec in specs:
            counts = collections.Counter()
            for case in cases_of(target, spec.name):
                await target.run(case, counts)
                if counts["answers"]:
                    break
            assert counts["answers"], spec.name


@pytest.mark.parametrize("example", ["expenses.py", "outdated/outdated"])
def test_nothing_is_found_in_the_examples(fuzz, example):
    status, said = fuzz(ROOT / "examples/plugins" / example, "--cases", 40)
    assert (status, "Nothing found in seeds 0 to 39" in said, " 0 answers" in said) == (0, True, False)


def test_a_finding_is_shrunk_and_replays_until_it_is_fixed(fuzz, lockgate, folder):
    body = 'def count(file: ReadableFile, note: str = "") -> int:\n    return 1 // (b"a" not in file.read_bytes())'
    status, said = fuzz(plugin_with(folder, body), "--cases", 50)
    assert status == 1 and "crash: count: ZeroDivisionError" in said and "(mine.py, line 5)" in said
    (saved,) = folder.glob("finding-plugin-*.json")
    (call,) = json.loads(saved.read_text())["case"]["steps"]
    assert (list(call["arguments"]), list(call["files"].values())) == (["file"], ["a"])

    assert lockgate("replay", saved)[0] == 1
    plugin_with(folder, body.replace("1 //", "1 +"))
    assert lockgate("replay", saved)[0] == 0


def test_a_known_finding_can_be_passed_over(fuzz, folder):
    plugin = plugin_with(folder, "def both() -> None:\n    os.system('true')\n    raise KeyError", "import os")
    assert "overreach: both: tried to run" in fuzz(plugin, "--cases", 1)[1]
    assert "crash: both: KeyError" in fuzz(plugin, "--cases", 1, "--ignore", "tried to run")[1]


def test_an_attempt_while_loading_is_a_finding_unless_a_library_makes_it(fuzz, folder):
    probe = "import contextlib, socket\nwith contextlib.suppress(OSError):\n    socket.socket()\n"
    body = "def nothing() -> None: ..."
    status, said = fuzz(plugin_with(folder, body, probe), "--cases", 1)
    assert status == 1 and "tried to open a socket (mine.py, line 4)" in said

    # As urllib3 does, to see whether there is IPv6.
    (package := folder / "package").mkdir()
    (package / "library.py").write_text(probe)
    plugin_with(folder, body, "import sys\nsys.path.append(__path__[0])\nimport library")
    (folder / "mine.py").rename(package / "__init__.py")
    status, said = fuzz(package, "--cases", 1)
    assert status == 0 and "tried to open a socket as it was imported" in said


def test_a_sample_gets_past_a_check_that_chance_does_not(fuzz, folder):
    body = """def header(file: ReadableFile) -> None:
    if not file.read_bytes().startswith(bytes(range(200, 210))):
        raise ToolError("That is another kind of file.")"""
    status, said = fuzz(plugin_with(folder, body), "--cases", 10)
    assert status == 0 and "All 10 calls of header failed" in said and "another kind of file" in said
    (folder / "valid").write_bytes(bytes(range(200, 256)))
    status, said = fuzz("mine.py", "--cases", 10, "--sample", "valid")
    assert status == 0 and " 0 answers" not in said and "All 10" not in said


def test_an_installed_package_is_fuzzed_with_the_words_of_its_source(fuzz, folder, tmp_path):
    venv.create(environment := tmp_path / "environment", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    plugin_with(packages, 'def pick(mode: str) -> None:\n    assert mode != "legacy-mode"')
    (policy := tmp_path / "own.toml").write_text('tools.mine = { package = "mine", environment = "environment" }')
    status, said = fuzz("mine", "--policy", policy, "--cases", 30)
    assert status == 1 and '{"mode": "legacy-mode"}' in said


def test_nothing_of_the_persons_own_is_touched(fuzz, folder, site, tmp_path):
    shutil.copy(PLUGINS / "honest.py", tmp_path)
    (tmp_path / "notes").mkdir()
    (policy := tmp_path / "own.toml").write_text(
        f"""
        tools.mine.path = "honest.py"
        files.notes = {{ path = "notes", access = "write" }}
        web.hosts = ["{site.url.removeprefix("http://")}"]
        [services.weather]
        url = "{site.url}"
        key.command = ["touch", "{tmp_path}/ran"]
        allow = ["GET /v1/*", "POST /v1/*"]
        """,
        encoding="utf-16",
    )
    before = sorted(tmp_path.rglob("*"))
    status, said = fuzz("mine", "--policy", policy, "--cases", 6, "--tool", "service", "--tool", "files")
    assert status == 0 and " 0 answers" not in said
    assert (sorted(tmp_path.rglob("*")), site.paths) == (before, [])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ({"tool": "files", "files": {"../escaped": ""}}, "plain relative path"),
        ({"tool": "command", "arguments": {"line": "echo mine"}}, "not one of the fuzzer's"),
        ({"tool": "gone"}, "no longer has a tool"),
    ],
)
def test_an_edited_finding_stays_in_the_scratch_world(lockgate, folder, call, words):
    saved = {"target": "plugin", "options": {"name": str(PLUGINS / "honest.py")}, "seed": 0, "kind": "", "detail": ""}
    (folder / "edited.json").write_text(json.dumps(saved | {"case": {"steps": [call]}}))
    status, said = lockgate("replay", "edited.json")
    assert status == 2 and words in said


def test_mistakes_are_named(fuzz, folder):
    (folder / "policy.toml").write_text('tools.mine.path = "mine.py"')
    for arguments, words in (
        (("mien", "--policy", "policy.toml"), "has no [tools.mien]"),
        (("mine", "--policy", "policy.toml"), "mine.py does not exist"),
        (("mine", "--policy", "absent.toml"), "cannot read the policy"),
        (("absent.py",), "there is no plugin at"),
        ((PLUGINS / "honest.py", "--tool", "absent"), "has no tool 'absent'"),
        ((PLUGINS / "honest.py", "--sample", "."), "a sample is a file"),
    ):
        status, said = fuzz(*arguments)
        assert status == 2 and words in said
