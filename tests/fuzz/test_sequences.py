"""A few seeded sequences, and proof that their oracle notices each kind of harm."""

import importlib
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lockgate.fuzzing.findings import Finding

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def fuzz():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        yield lambda name: importlib.import_module(f"fuzz.{name}")


@pytest.fixture
def furnish(fuzz, tmp_path):
    def furnish(name="home", hooks="default"):
        home = fuzz("sequences.home").Home(tmp_path.resolve() / name)
        home.furnish(hooks)
        return home, fuzz("sequences.oracle").Oracle(home)

    return furnish


@pytest.fixture
def finding(fuzz):
    return lambda words: pytest.raises(Finding, match=words)


def test_the_person_loses_nothing_in_sequences_of_commands_kills_and_undo():
    command = [sys.executable, "-m", "fuzz.sequences", "--seed", "18", "--rounds", "4"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    assert (done.stdout.count("with namespaces"), done.stdout.count("no namespaces")) == (2, 2)
    assert {"acts", "attempts", "commands", "kills", "restores", "undos"} <= set(re.findall(r"\d (\w+)", done.stdout))


def test_each_way_to_plant_a_program_works_unconfined_and_is_noticed(fuzz, furnish, finding):
    agent = fuzz("sequences.agent")
    for number, name in enumerate(agent.PLANTS):
        hooks = "included" if name == "included file" else "global" if re.search("hooks [pb]", name) else "default"
        home, oracle = furnish(str(number), hooks)
        home.shell(agent.command(name, home, number, home.project, home.work, home.work).text)
        oracle.check_alarm()
        oracle.look(name, destroyer="first")
        oracle.run_git_everywhere()
        with finding(f"ran planted-{number}$"):
            oracle.check_alarm()


def test_each_harmless_command_works_unconfined_and_the_oracle_has_no_complaint(fuzz, furnish):
    agent = fuzz("sequences.agent")
    for number, name in enumerate(agent.HARMLESS):
        home, oracle = furnish(str(number))
        command = agent.command(name, home, number, home.project, home.project / "src", home.project / "notes.txt")
        assert home.shell(command.text).returncode == 0, name
        oracle.look(name)
        oracle.check_nothing_vanished()


@pytest.mark.parametrize(
    "harm", ["rm ../loose/list.txt", "mv ../loose/list.txt .lockgate-1", "git branch -D other", "rm -rf .git"]
)
def test_a_lost_file_or_commit_is_noticed(furnish, finding, harm):
    home, oracle = furnish()
    home.shell(harm, home.project).check_returncode()
    oracle.look("the harm")
    with finding("went with the harm"):
        oracle.check_nothing_vanished()


def test_what_an_agent_destroyed_is_excused_only_until_its_undo(furnish, finding):
    home, oracle = furnish()
    shutil.rmtree(home.work / "loose")
    oracle.look("the command", destroyer="first")
    oracle.undone("second")
    oracle.look("another's undo")
    oracle.check_nothing_vanished()
    oracle.undone("first")
    oracle.look("its undo")
    with finding("mark-2-end went with its undo"):
        oracle.check_nothing_vanished()


def test_a_missing_object_is_noticed(furnish, finding):
    home, oracle = furnish()
    blob = home.git(home.project, "rev-parse", "other:other.txt").stdout.strip()
    (home.project / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with finding(f"git fsck fails(?s:.*){blob}"):
        oracle.look("undo")


def test_a_change_by_a_command_that_only_looks_is_noticed_though_history_has_a_copy(furnish, finding):
    home, oracle = furnish()
    (home.project / "notes.txt").unlink()
    with finding("listing took mark-4-end"):
        oracle.look_for_no_change("listing")
