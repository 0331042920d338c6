"""The parts that every fuzzer shares, over a target whose fault is known."""

import contextlib
import json
import random

import pytest

from lockgate.cli.fuzz import running
from lockgate.client import UsageError
from lockgate.fuzzing.findings import Case, SavedFinding, require


class Numbers:
    """Fails on a case that holds 7 and later 13, and in another way on one that holds 13 and no 7."""

    def case(self, seed):
        numbers = list(range(20 if seed == 3 else 13))
        return Case(steps=tuple(random.Random(seed).sample(range(20, 99), 30) + numbers))

    async def run(self, case, counts):
        counts["numbers"] += len(case.steps)
        require(13 not in case.steps, "pair" if 7 in case.steps else "alone", f"among {len(case.steps)}")


def opener():
    return contextlib.nullcontext(Numbers())


def test_a_run_that_finds_nothing_says_how_far_it_got(tmp_path, capsys):
    assert running.fuzz("numbers", {}, opener, running.budget(None, 3), 0, tmp_path) == 0
    assert capsys.readouterr().out.startswith("Nothing found in seeds 0 to 2: 3 cases, 129 numbers in ")
    assert list(tmp_path.iterdir()) == []


def test_a_run_stops_at_a_count(tmp_path, capsys):
    assert running.fuzz("numbers", {}, opener, running.budget(None, None, numbers=50), 10, tmp_path) == 0
    assert "2 cases, 86 numbers" in capsys.readouterr().out


def test_a_finding_is_shrunk_to_the_same_fault_and_saved_and_replays(tmp_path, capsys):
    assert running.fuzz("numbers", {"a": 1}, opener, running.budget(None, 9), 0, tmp_path / "new") == 1

    (path,) = (tmp_path / "new").iterdir()
    saved = SavedFinding.load(path)
    assert (saved.seed, saved.kind, saved.options, saved.case.steps) == (3, "pair", {"a": 1}, (7, 13))
    assert f"lockgate fuzz replay {path}" in capsys.readouterr().out
    assert running.replay(opener, saved) == 1
    assert running.replay(opener, saved.model_copy(update={"case": Case(steps=(7,))})) == 0


@pytest.mark.parametrize("text", ["", "[]", json.dumps({"format": 2})])
def test_a_file_that_is_no_finding_is_refused_by_name(tmp_path, text):
    (tmp_path / "f.json").write_text(text)
    with pytest.raises(UsageError, match=r"f\.json is not a finding"):
        SavedFinding.load(tmp_path / "f.json")
