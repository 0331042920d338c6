"""The keeper's warden finds the name that git itself would."""

import os
import subprocess

import pytest

from lockgate.workers.keeper import git_identity


@pytest.mark.parametrize(
    ("condition", "name"),
    [
        ("gitdir:~/work/", "Work"),
        ("gitdir:./work/", "Work"),
        ("gitdir:work/.git", "Work"),
        ("gitdir:~/w[a-p]r?/", "Work"),
        ("gitdir:~/WORK/", "Home"),
        ("gitdir/i:~/WORK/", "Work"),
        ("gitdir:~/wor", "Home"),
        ("onbranch:ma*", "Work"),
        ("onbranch:topic/", "Home"),
        ("hasconfig:remote.*.url:https://forge.example/**", "Work"),
        ("hasconfig:remote.*.url:https://forge.example/*", "Home"),
    ],
)
def test_a_conditional_include_counts_as_it_does_for_git(repository, git, monkeypatch, condition, name):
    home = repository.parent
    monkeypatch.setenv("HOME", str(home))
    for variable in [one for one in os.environ if one.startswith("GIT_")]:
        monkeypatch.delenv(variable)
    git(repository, "remote", "add", "origin", "https://forge.example/team/project")
    (home / ".gitconfig").write_text(f'[user]\nname = Home\n[includeIf "{condition}"]\npath = other\n')
    (home / "other").write_text("[user]\nname = Work\n")
    assert subprocess.check_output(["git", "config", "user.name"], cwd=repository, text=True) == f"{name}\n"
    found = git_identity.variables(str(repository))
    assert (found["GIT_CONFIG_KEY_2"], found["GIT_CONFIG_VALUE_2"]) == ("user.name", name)
