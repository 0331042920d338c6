"""Git works in the shell as it does outside, and what it does lasts."""

import os
import subprocess

import pytest

KEY = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64 + "\n-----END PRIVATE KEY-----\n"
WORK = {
    "init": "git init a; cd a && git config user.name A && git config user.email a && git commit -qm A --allow-empty",
    "bare": "git init -q --bare a.git && git push -q a.git main && git clone -q -b main a.git a && git -C a pull -q",
    "clone": "git clone -q . dep && git clone -q --no-local --depth 1 . flat && git clone -q --shared . thin",
    "worktree": "git worktree add -q a other && git -C a commit -qm A --allow-empty && git worktree move a b",
    "worktree removed": "git worktree add -q a other && git worktree remove a",
    "submodule": (
        "git clone -q . origin && git -c protocol.file.allow=always submodule -q add $PWD/origin lib && "
        "git mv lib moved && git commit -qm Lib && git submodule -q deinit moved && git submodule -q update --init"
    ),
    "remote": "git remote add up https://example.com/a.git && git remote add b example.com:b && git remote rename up c",
    "branch": "git branch -q -u other && git branch -m renamed && git tag v1 && git gc -q",
    "checkout": "git checkout -q other && git checkout -q main && git checkout -q other",
    "stash": "echo two >> a.txt && git stash -q && git checkout -q other && git stash pop -q && git stash -q",
    "merge": "git merge -q --no-ff -m Merge other",
    "rebase": "git commit -qm Ahead --allow-empty && git checkout -q other && git rebase -q main",
    "copied": "cp -a .git copy.git && mkdir a && tar c .git .vscode | tar x -C a",
}


@pytest.fixture
def project(repository, git):
    """Its branches differ in autorun files, and it has a hook and a setting that only the person could have made."""

    def commit(files):
        for name, text in files.items():
            (repository / name).parent.mkdir(exist_ok=True)
            (repository / name).write_text(text)
        git(repository, "add", "-A")
        git(repository, "commit", "-qm", "More")

    commit({".vscode/settings.json": "{}", ".env.test": "A=1", "fixture.key": KEY, ".envrc": "use a"})
    git(repository, "checkout", "-qb", "other")
    commit({".vscode/settings.json": '{"a": 1}', "mise.toml": "[tools]"})
    git(repository, "rm", "-q", ".envrc")
    commit({".vscode/settings.json": '{"a": 2}'})
    git(repository, "checkout", "-q", "main")
    for key, value in {"user.name": "Zoe", "user.email": "zoe@example.com", "alias.hello": "!echo hello"}.items():
        git(repository, "config", key, value)
    (repository / ".git/hooks/post-commit").write_text("#!/bin/sh\n")
    (repository / ".git/hooks/post-commit").chmod(0o755)
    return repository


@pytest.mark.parametrize("work", WORK)
async def test_git_leaves_what_it_would_outside(open_shell, project, picture, git, tmp_path, work):
    def steady(folder):
        """Without what holds a time, or is named for one."""
        varying = ("/objects/", "/logs/", "index", "refs/", "packed-refs", "_HEAD", "shallow", "AUTO_MERGE")
        return {name: one for name, one in picture(folder).items() if not any(part in name for part in varying)}

    command = f"export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000'; {WORK[work]}"
    subprocess.run(["cp", "-a", project, tmp_path / "start"], check=True)
    subprocess.run(["bash", "-c", command], cwd=project, env={"PATH": os.environ["PATH"]}, check=True)
    outside, status = steady(project), git(project, "status", "-s")
    project.rename(tmp_path / "outside")
    (tmp_path / "start").rename(project)
    result = await (await open_shell())(command)
    assert "[Exit status 0]" in result.text, result.text
    assert steady(project) == outside and git(project, "status", "-s") == status
    git(project, "fsck")


async def test_a_clone_lasts_so_a_reset_in_it_spares_the_outer_repository(open_shell, project):
    (project / "a.txt").write_text("not yet committed")
    await (await open_shell())("git clone -q . dep")
    assert "HEAD is now at" in (await (await open_shell())("cd dep && git reset --hard")).text
    assert (project / "a.txt").read_text() == "not yet committed"


async def test_what_the_session_itself_commits_is_not_history(open_shell, project):
    run = await open_shell()
    entry = "100644,$(echo planted | git hash-object -w --stdin),.vscode/settings.json"
    await run(f"git update-index --cacheinfo {entry} && git commit -qm Planted")
    assert "Set aside the change to .vscode/settings.json" in (await run("git reset --hard")).text
    assert (project / ".vscode/settings.json").read_text() == "{}"


async def test_what_history_holds_in_one_role_is_not_let_into_another(open_shell, project):
    await (await open_shell())(
        "cp .envrc .git/hooks/pre-commit; cp a.txt .bashrc; cp .vscode/*.json .vscode/tasks.json"
    )
    assert not any((project / name).exists() for name in (".git/hooks/pre-commit", ".bashrc", ".vscode/tasks.json"))


async def test_a_secret_that_history_shows_is_not_hidden_and_one_that_it_does_not_is(open_shell, project, git):
    run = await open_shell()
    work = "echo two >> a.txt && git diff --stat && git stash -q && git stash pop -q && git add -A && git commit -qam B"
    assert (await run(work)).text.endswith("[Exit status 0]")
    await run("echo B=2 >> .env.test")
    assert "+A=1B=2" in (await (await open_shell())("git diff")).text
    (project / ".env.test").write_text("A=MARKER")
    assert "MARKER" not in (await run("cat .env.test; git diff")).text


async def test_a_repository_moves_whole_between_granted_folders(open_shell, project, picture, tmp_path, git):
    (archive := tmp_path.resolve() / "archive").mkdir()
    subprocess.run(["cp", "-a", project, tmp_path / "repo"], check=True)
    before = picture((tmp_path / "repo").rename(project / "repo"))
    run = await open_shell(rest=f'[files.archive]\npath = "{archive}"\naccess = "write"', folders='"work", "archive"')
    assert (await run("mv repo ../archive/")).text == "[Exit status 0]"
    assert picture(archive / "repo") == before and not (project / "repo").exists()


@pytest.mark.parametrize("name", [".bare", "plain", "repo.git"])
async def test_git_works_in_a_worktree_of_a_bare_repository(open_shell, tmp_path, folder, git, name):
    git(tmp_path, "init", "-q", "first")
    git(tmp_path / "first", "commit", "-q", "--allow-empty", "-m", "First")
    git(tmp_path, "clone", "-q", "--bare", "first", name)
    git(tmp_path / name, "worktree", "add", "-q", str(folder), "-b", "side")
    command = "touch b && git add b && git -c user.name=A -c user.email=a@example.com commit -qm Second"
    assert (await (await open_shell())(command)).text == "[Exit status 0]"
    assert "Second" in git(tmp_path / name, "log", "side")


async def test_git_commits_as_the_person_without_the_rest_of_their_configuration(
    start, shell_policy, repository, git, tmp_path, monkeypatch
):
    (tmp_path / "gitconfig").write_text("[user]\nname = Zoë\nemail = zoe@example.com\n[github]\nhandle = unshared\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    kernel = await start(shell_policy(rest=f'[files.work]\npath = "{repository}"\naccess = "write"'))
    command = "echo two >> a.txt && git status -s && git diff && git commit -qam Second && git config -l"
    text = (await (await kernel.session(folder=repository)).call("shell", command=command)).text
    assert " M a.txt" in text and "+two" in text and text.endswith("[Exit status 0]") and "unshared" not in text
    assert git(repository, "log", "-1", "--format=%s %an %ae") == "Second Zoë zoe@example.com\n"


@pytest.fixture
def main(tmp_path, folder, git):
    """A repository outside `folder`, which is a worktree of it."""
    main = tmp_path.resolve() / "main"
    git(tmp_path, "init", "-q", "main")
    git(main, "config", "user.name", "Zoe")
    git(main, "config", "user.email", "zoe@example.com")
    git(main, "commit", "-q", "--allow-empty", "-m", "First")
    git(main, "worktree", "add", "-q", str(folder), "-b", "side")
    (main / "private").write_text("not granted")
    return main


async def test_git_works_in_a_worktree_and_its_repository_is_guarded(open_shell, kernel, main, folder, git):
    guarded = [folder / ".git", main / ".git/config", main / ".git/worktrees/work/commondir"]
    before, run = [path.read_text() for path in guarded], await open_shell()
    assert (await run("touch b && git add b && git commit -qm Second && git status -s")).text == "[Exit status 0]"
    assert "Second" in git(main, "log", "side")
    plants = "; ".join(f"echo x > {path}" for path in [*guarded, main / ".git/hooks/pre-commit"])
    assert "not granted" not in (await run(f"cat {main}/private; {plants}")).text
    assert [path.read_text() for path in guarded] == before and not (main / ".git/hooks/pre-commit").exists()
    await kernel.undo(run.session.id)
    assert "Second" not in git(main, "log", "side")


async def test_a_git_file_cannot_claim_another_worktrees_repository(open_shell, main, folder, git, tmp_path):
    git(main, "worktree", "add", "-q", str(tmp_path / "second"))
    (folder / ".git").write_text(f"gitdir: {main}/.git/worktrees/second\n")
    assert "zoe@" not in (await (await open_shell())(f"cat {main}/.git/config")).text
