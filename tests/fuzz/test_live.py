"""`lockgate fuzz kernel` and the kills, against a real kernel in the real sandbox."""

import collections
import dataclasses
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lockgate.fuzzing import runs
from lockgate.fuzzing.kernel.scenes import SCENES
from lockgate.fuzzing.kernel.target import kernel_target

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.timeout(900)


def run(module, *arguments, python=sys.executable, cwd=ROOT):
    return subprocess.run([python, "-m", module, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)


async def test_each_kind_of_process_is_taken_over_and_each_request_is_answered():
    skipped, counts = [], collections.Counter()
    # A request that has no share of a script is an offence, which ends the conversation.
    wanted = {kind for scene in SCENES.values() for kind, (share, _) in scene.role.moves.items() if share}
    async with kernel_target({}, tuple(SCENES), lambda *why: skipped.append(why)) as target:
        for seed in range(len(SCENES)):
            await target.run(target.case(seed), counts)
        assert skipped == [] and set(target.answered) == set(SCENES)
        for seed in range(len(SCENES), 2_000):
            if not (wanted := wanted.difference(*target.answered.values())):
                break
            if wanted & {step["kind"] for step in target.case(seed).steps}:
                await target.run(target.case(seed), counts)
    assert wanted == set()


def test_a_copy_of_a_policy_is_fuzzed_and_nothing_that_it_names_is_reached(policy_file, folder, site):
    (policy_file.parent / "theirs.py").write_text(f"open('{folder}/imported', 'w')")
    text = f"""
        mode = "conservative"
        levels = ["open", "staff", "board"]
        files.mine = {{ path = "work", access = "write", label.level = "board" }}
        web.hosts = ["{site.host}"]
        hosts."{site.host}".clearance = "open"
        services.mine = {{ url = "{site.url}", key = {{ command = ["touch", "{folder}/ran"] }} }}
        models.mine = {{ api = "openai", model = "mine", base_url = "{site.url}" }}
        tools.theirs.path = "theirs.py"
    """
    policy_file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    before = sorted(policy_file.parent.rglob("*"))
    scenes = ("--scene", "tool", "--scene", "gate", "--scene", "agent")

    done = run("lockgate", "fuzz", "kernel", "--policy", policy_file, "--seed", 0, "--cases", 3, *scenes, cwd=folder)

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.match(r"Nothing found in seeds 0 to 2: 3 cases, [\d,]{3,} messages in ", done.stdout)
    assert "needs none: web, tools" in done.stderr
    assert sorted(policy_file.parent.rglob("*")) == before and site.requests == []


def test_a_fault_is_found_shrunk_and_saved_and_replays_until_it_is_mended(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    package = importlib.import_module("fuzz.switched_off").install_copy(tmp_path / "copy")
    path, python = package / "capabilities/compiling.py", tmp_path / "copy/bin/python"
    path.write_text(path.read_text().replace(" and _METADATA.search(path):", ":"))

    options = ("--scene", "policy-compiler", "--seed", 0, "--cases", 20)
    done = run("lockgate", "fuzz", "kernel", *options, python=python, cwd=tmp_path)

    assert done.returncode == 1, done.stdout + done.stderr
    (saved,) = tmp_path.glob("finding-kernel-*.json")
    assert [step["kind"] for step in json.loads(saved.read_text())["case"]["steps"]] == ["look"]
    assert run("lockgate", "fuzz", "replay", saved, python=python).returncode == 1
    assert run("lockgate", "fuzz", "replay", saved).returncode == 0


async def test_a_crash_of_the_front_end_is_a_finding_that_shrinks_and_replays(monkeypatch):
    sound = SCENES["policy-compiler"]

    async def crash(stage):
        try:
            await sound.act(stage)
        finally:
            raise IndexError("no event came")

    monkeypatch.setitem(SCENES, "policy-compiler", dataclasses.replace(sound, act=crash))
    async with kernel_target({}, ("policy-compiler",), print) as target:
        await runs.search(target, run := runs.Run(0), runs.Budget(cases=5))
        assert run.failed[0].steps
        await runs.shrink(target, run)
        case, finding = run.failed
        assert (finding.kind, case.steps) == ("the front end crashed", ())
        assert finding.detail.startswith("IndexError('no event came') in crash, at test_live.py:")
        assert (await runs.replay(target, case)).kind == finding.kind
        monkeypatch.setitem(SCENES, "policy-compiler", sound)
        assert await runs.replay(target, case) is None


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("mode = ", (), "is not TOML"),
        ("files = 3", (), "[files] should hold a table"),
        ('mode = "lax"', (), "the policy cannot be fuzzed"),
        ("", ("--scene", "gaet"), "there is no scene 'gaet'"),
    ],
)
def test_bad_input_is_refused_in_one_line(policy_file, text, options, words):
    policy_file.write_text(text)
    done = run("lockgate", "fuzz", "kernel", "--policy", policy_file, *options)
    assert done.returncode == 2 and words in done.stderr.splitlines()[-1], done.stderr


def test_a_scratch_folder_that_no_grant_gives_is_an_error_and_no_finding(monkeypatch, folder):
    monkeypatch.setenv("TMPDIR", "/dev/shm")
    done = run("lockgate", "fuzz", "kernel", "--cases", 1, cwd=folder)
    assert (done.returncode, list(folder.iterdir())) == (2, []) and "set TMPDIR" in done.stderr


def test_a_kill_of_the_front_end_or_the_kernel_in_the_middle_of_a_send_loses_nothing():
    done = run("fuzz.kills", "--seed", 15, "--rounds", 2)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    assert "front end, sending: killed" in done.stdout and "kernel, sending: killed" in done.stdout
    assert "unknown 1." in done.stdout
