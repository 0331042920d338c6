"""Clone, edit, commit and undo through `lockgate run`. Each step must leave what it leaves without Lockgate."""

import os
import subprocess

import pytest

from lockgate.testing import Call, Turn
from tests.shell.conftest import SANDBOXES

POLICY = """
    files.project = { path = "~/project", access = "write" }
    files.origin.path = "~/origin"
    shell.folders = ["project", "origin"]
"""
HISTORY = """
    git init -q -b main . && mkdir src .vscode .githooks
    echo 'print("helo")' > src/app.py; echo '# App' > README.md; echo 'build/' > .gitignore
    echo '{"editor.tabSize": 2}' > .vscode/settings.json; echo 'repos: []' > .pre-commit-config.yaml
    echo 'MODE=test' > .env.test; echo '#!/bin/sh' > .githooks/pre-commit; chmod +x .githooks/pre-commit
    ln -s README.md index.md
    git add -A && git commit -qm 'Begin' && git checkout -qb wide
    echo '{"editor.tabSize": 8}' > .vscode/settings.json && git commit -qam 'Widen the tabs' && git checkout -q main
"""
EDITS = [
    Call("edit_file", {"path": "app/src/app.py", "old": "helo", "new": "hello"}),
    Call("write_file", {"path": "app/NEWS.md", "content": "Fixed `i<n` and a typo.\n"}),
]
EDITS_BY_HAND = "sed -i s/helo/hello/ app/src/app.py; echo 'Fixed `i<n` and a typo.' > app/NEWS.md"


def sh(person, folder, command):
    """Unconfined, as the person would."""
    return subprocess.check_output(["bash", "-ec", command], cwd=folder, env=person.environment, text=True)


def state_of(person, folder):
    """All that a person would look at, but for commits' times."""
    sh(person, folder / "app", "git fsck --strict 2>&1")
    files = {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (os.access(path, os.X_OK), path.read_text())
        for path in (folder / "app").rglob("*")
        if ".git" not in path.parts and not path.is_dir()
    }
    return {
        "status": sh(person, folder / "app", "git status --short --branch"),
        "log": sh(person, folder / "app", "git log --topo-order --format='%an: %s %T'"),
        "branches": sh(person, folder / "app", "git branch --all; git remote -v; git stash list --format=%gd"),
        "files": files,
    }


def run(person, *turns):
    """Gives the state after each turn of calls."""
    states = []

    def after_looking(entry):
        return lambda request: states.append(state_of(person, person.folder)) or entry

    first, *later = [Turn(calls=calls) for calls in turns]
    model = person.model(first, *map(after_looking, [*later, "Done."]))
    done = person.run("run", "Fix the typo")
    assert (done.returncode, done.stdout) == (0, "Done.\n"), done.stderr
    assert "set aside" not in done.stderr.lower()
    results = model.requests[-1].tool_results
    assert all("[Exit status 0]" in text for text in results if "[Exit status" in text), results
    return states


def shell(command):
    return [Call("shell", {"command": command, "folder": "."})]


@pytest.fixture(params=SANDBOXES)
def by_hand(request, person):
    """Does the same in another folder without Lockgate, and gives the state that it leaves."""
    person.write_policy(f"{POLICY}\n{SANDBOXES[request.param]}")
    (person.home / ".gitconfig").write_text("[user]\nname = Pat\nemail = pat@example.com\n")
    for name in ("origin", "control"):
        (person.home / name).mkdir()
    sh(person, person.home / "origin", HISTORY)

    def by_hand(command):
        sh(person, person.home / "control", command)
        return state_of(person, person.home / "control")

    return by_hand


def test_an_agent_clones_edits_and_commits_and_undo_takes_that_back(person, by_hand):
    clone = f"git clone -q {person.home / 'origin'} app"
    (cloned,) = run(person, shell(clone))
    assert cloned == by_hand(clone) and cloned["status"] == "## main...origin/main\n"

    commands = [
        "cd app && git stash -qu && git checkout -q wide",
        "cd app && git checkout -qb fix main && git stash pop -q && git diff --stat",
        "cd app && git add -A && git commit -qm 'Fix the typo'",
        "cd app && git merge -q --no-edit wide",
    ]
    edited, *_, merged = states = run(person, EDITS, *map(shell, commands))
    assert states == [by_hand(command) for command in (EDITS_BY_HAND, *commands)]
    assert edited["status"] == "## main...origin/main\n M src/app.py\n?? NEWS.md\n"
    assert merged["status"] == "## fix\n" and "Pat: Fix the typo" in merged["log"]
    assert merged["files"]["app/.vscode/settings.json"] == (False, '{"editor.tabSize": 8}\n')

    undone = person.run("undo")
    assert undone.returncode == 0 and undone.stdout.count("/.git") == 1
    assert state_of(person, person.folder) == cloned


def test_undo_keeps_the_commit_that_the_person_made_on_top_of_the_agents(person, by_hand):
    app = person.folder / "app"
    sh(person, person.folder, "git clone -q ../origin app")
    run(person, EDITS, shell("cd app && git add -A && git commit -qm 'Fix the typo'"))
    sh(person, app, "echo mine > mine.txt; git add mine.txt; git commit -qm Mine")
    before = state_of(person, person.folder)

    undone = person.run("undo")
    after = state_of(person, person.folder)

    assert undone.returncode == 1 and "kept" in (undone.stdout + undone.stderr).lower()
    assert after["log"] == before["log"] and after["files"]["app/mine.txt"] == (False, "mine\n")
    sh(person, app, "git gc -q --prune=now; git clone -q . ../copy; git fsck --strict")
