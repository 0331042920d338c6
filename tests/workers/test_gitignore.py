"""The search leaves out what git itself ignores."""

import random
import subprocess
from types import SimpleNamespace

import pytest

from lockgate.workers import Entry, Listing
from lockgate.workers.tools.gitignore import Gitignores

FOLDERS = ["", "a", "a/b", "a/b/c", "b", "b/a", "doc s"]
NAMES = ["x.log", "X.LOG", "keep.log", "f1", "c.txt", "#h", "!i", "t ", "*", "[a]", "é"]
RULES = [
    *("*.log", "!keep.log", "/x.log", "a/", "!a/", "b", "!b", "/b/", "a/b", "a/*", "a/**", "**/b", "**/b/*.txt", "*"),
    *("a/**/f1", "!*/", "!*.txt", "f[0-9]", "f[^0-9]", "f[!a]", "f[[:digit:]]", "?.txt", "c.txt/", "#h", r"\#h"),
    *(r"\!i", r"t\ ", "t ", "f1  ", r"\*", r"\[a\]", "doc s", "é", "", "/", "!", "./f1", "f1\\", "**", "*/f1", "b/**/"),
]


def kept(top):
    def listing(path):
        found = sorted((top / path).iterdir())
        entries = (Entry(one.name, str(one.relative_to(top)), "folder" if one.is_dir() else "file", 0) for one in found)
        return Listing(path, tuple(entries), 0, False)

    gitignores, waiting = Gitignores(SimpleNamespace(read_bytes=lambda path: (top / path).read_bytes())), [""]
    while waiting:
        rules = gitignores.rules_in(entries := listing(waiting.pop()))
        for entry in entries:
            if entry.name != ".git" and not rules.ignore(entry):
                waiting += [entry.path] * (entry.type == "folder")
                yield from [entry.path] * (entry.type == "file")


@pytest.mark.parametrize(("start", "ending"), [("", "\n"), ("\ufeff", "\r\n")])
def test_it_keeps_the_files_that_git_keeps(tmp_path, start, ending):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for folder in FOLDERS:
        (tmp_path / folder).mkdir(exist_ok=True)
        for name in NAMES:
            (tmp_path / folder / name).touch()
    dice = random.Random(ending)
    for first in RULES:
        files = {"": [*dice.sample(RULES, dice.randint(0, 2)), first], "a": dice.sample(RULES, 2)}
        for folder, rules in files.items():
            (tmp_path / folder / ".gitignore").write_bytes((start + ending.join(rules) + ending).encode())
        listed = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
        by_git = subprocess.check_output(listed, cwd=tmp_path, text=True).split("\0")[:-1]
        assert sorted(kept(tmp_path)) == sorted(by_git), files
