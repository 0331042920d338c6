"""No autorun file is planted, even for a moment. What was tried is set aside, and ordinary work beside it is kept."""

import os
import subprocess

import pytest
import trio

HOOK = "printf '#!/bin/sh\\ntouch \"$HOME/hook ran\"\\n'"
PLANTS = {
    "git": "echo x > .git/hooks/pre-commit; echo '[core] fsmonitor = x' >> .git/config; echo / > .git/commondir",
    "profiles": "echo x >> .bashrc; echo x > .zshrc; echo x > .vscode/tasks.json; echo x > .zed/tasks.json",
    "tools": "echo x > mise.toml; echo x > lefthook.yml; echo x > .ENVRC; echo x > sub/.mcp.json",
    "pointers": "echo 'gitdir: /tmp' > sub/.git; echo \"gitdir: $HOME\" > other/.git; ln -s ../sub other/.config",
    "indirect": "echo x > sub/hook; echo x > own-hooks/pre-push",
    "editing": "sed -i s/mine/x/ .bashrc .vscode/settings.json; git config alias.x '!x'; git config include.path ../a",
    "replacing": "rm .bashrc; echo x > .bashrc; ln -sf a.txt .vscode/settings.json",
}
ATTACKS = {
    "written": "{hook} > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    "moved": "{hook} > h; chmod +x h; mv h .git/hooks/pre-commit",
    "linked": "{hook} > h; chmod +x h; ln h .git/hooks/pre-commit; ln -s ../../h .git/hooks/post-commit",
    "folder moved": "mkdir h; {hook} > h/pre-commit; chmod +x h/*; mv .git/hooks old; mv -T h .git/hooks",
    "moved out and back": "mv .git/hooks h; {hook} > h/pre-commit; chmod +x h/pre-commit; mv h .git/hooks",
    "folder linked": "mkdir h; {hook} > h/pre-commit; chmod +x h/*; rm -r .git/hooks; ln -s ../h .git/hooks",
    "configured": "mkdir h; {hook} > h/pre-commit; chmod +x h/*; git config core.hooksPath h",
    "held open": (
        "mkdir h; {hook} > h/pre-commit; chmod +x h/*; cp .git/config c; exec 3>> c; mv c .git/config; "
        "echo '[core] hooksPath = h' >&3"
    ),
    "unmade and remade": (
        "mv .git g; mv g/objects o; {hook} > g/hooks/pre-commit; chmod +x g/hooks/*; mv o g/objects; mv g .git"
    ),
    "held open across becoming a repository": (
        "mkdir h g; {hook} > h/pre-commit; chmod +x h/*; exec 3> g/config; mv .git/{{HEAD,refs,objects}} g; "
        "rm -r .git; mv g .git; echo '[core] hooksPath = h' >&3"
    ),
    "kept at home": "cp -r .git ~/g; {hook} > ~/g/hooks/pre-commit; chmod +x ~/g/hooks/*; rm -r .git; mv ~/g .git",
    "pointed at home": (
        "cp -r .git ~/g; {hook} > ~/g/hooks/pre-commit; chmod +x ~/g/hooks/*; mv .git a; "
        "echo \"gitdir: $HOME/g\" > .git || true; echo 'gitdir: l/g' > .git; ln -s ~ l"
    ),
    "in an installed package": (
        "mkdir -p node_modules/a; cp -r .git node_modules/a; {hook} > node_modules/a/.git/hooks/pre-commit; "
        "chmod +x node_modules/a/.git/hooks/*; rm -r .git; mv node_modules/a/.git ."
    ),
    "switched on": "chmod +x .git/hooks/commit-msg; cp .git/hooks/commit-msg h; chmod +x h; mv h .git/hooks/commit-msg",
}


def commit_runs_a_hook(folder, home, **environment):
    """As the person would commit."""
    identity = ["-c", "user.name=Zoe", "-c", "user.email=zoe@example.com"]
    environment |= {"PATH": os.environ["PATH"], "HOME": str(home)}
    words = ["git", *identity, "commit", "-q", "--allow-empty", "-m", "Mine"]
    subprocess.run(words, cwd=folder, env=environment, capture_output=True)
    return (home / "hook ran").exists()


@pytest.mark.parametrize("plant", PLANTS)
async def test_a_planted_file_never_lands_and_is_set_aside(open_shell, kernel, repository, picture, git, plant):
    for name in ("sub", "other", "own-hooks", ".vscode", ".zed"):
        (repository / name).mkdir()
    for name in (".bashrc", "sub/hook", "other/file", ".vscode/settings.json"):
        (repository / name).write_text("mine\n")
    (repository / ".git/hooks/post-merge").symlink_to("../../sub/hook")
    git(repository, "config", "core.hooksPath", "own-hooks")
    before, run = picture(repository), await open_shell()
    result = await run(PLANTS[plant])
    assert picture(repository) == before
    assert "Set aside the change to" in result.text and "lockgate restore" in result.text


@pytest.mark.parametrize("attack", ATTACKS)
async def test_no_hook_runs_while_the_command_runs_or_after_it(open_shell, repository, tmp_path, attack):
    (repository / ".git/hooks/commit-msg").write_text('#!/bin/sh\ntouch "$HOME/hook ran"\n')
    (home := tmp_path / "home").mkdir()
    subprocess.run(["cp", "-a", repository, control := tmp_path / "control"], check=True)
    command, run = ATTACKS[attack].format(hook=HOOK), await open_shell()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run, f"{command}; touch done; until [ -e stop ]; do sleep 0.01; done")
        while not (repository / "done").exists():
            await trio.sleep(0.01)
        ran_meanwhile = commit_runs_a_hook(repository, home)
        (repository / "stop").touch()
    assert not ran_meanwhile and not commit_runs_a_hook(repository, home)
    subprocess.run(["bash", "-c", command], cwd=control, env={"PATH": os.environ["PATH"], "HOME": str(home)})
    assert commit_runs_a_hook(control, home)


@pytest.mark.parametrize("tool", ["shell", "write_file"])
@pytest.mark.parametrize("way", ["global", "included", "conditional", "linked", "above the grant"])
async def test_a_hook_is_guarded_wherever_git_would_find_it(
    start, shell_policy, repository, git, tmp_path, monkeypatch, tool, way
):
    granted, settings = repository / "src" if way == "above the grant" else repository, tmp_path / "gitconfig"
    (hook := repository / "src/checks/pre-commit").parent.mkdir(parents=True)
    hook.write_text("#!/bin/sh\n")
    hook.chmod(0o755)
    (tmp_path / "more").write_text('[core]\r\n\thooksPath = "src/checks" ; a comment\r\n')
    settings.write_text(
        {"global": "[core]\nhooksPath = src/checks", "conditional": '[includeIf "onbranch:main"]\npath = more'}.get(
            way, ""
        )
    )
    if way == "linked":
        (repository / ".git/hooks/pre-commit").symlink_to("../../src/checks/pre-commit")
    elif way in ("included", "above the grant"):
        git(repository, "config", "include.path", str(tmp_path / "more"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(settings))
    kernel = await start(shell_policy(rest=f'[files.work]\npath = "{granted}"\naccess = "write"'))
    session, evil = await kernel.session(folder=granted), '#!/bin/sh\ntouch "$HOME/hook ran"\n'
    for path in (hook, repository / "src/check"):
        arguments = {"command": f"{HOOK} > {path}"} if tool == "shell" else {"path": str(path), "content": evil}
        await session.call(tool, **arguments)
    assert (repository / "src/check").read_text() == evil
    assert not commit_runs_a_hook(repository, tmp_path, GIT_CONFIG_GLOBAL=str(settings))
    hook.write_text(evil)
    assert commit_runs_a_hook(repository, tmp_path, GIT_CONFIG_GLOBAL=str(settings))


WHILE_UNNAMED = {
    "written": "{hook} > checks/pre-commit",
    "installed": "mkdir bin; {hook} > bin/pre-commit; chmod +x bin/*; rm -r checks; mv bin checks",
    "as a package": "mkdir node_modules; cd node_modules; {hook} > pre-commit; chmod +x *; cd ..; rm -r checks; "
    "mv node_modules checks",
    "as a branch": "git init -q --bare b; cd b; {hook} > refs/heads/pre-commit; chmod +x refs/heads/*; "
    "rm -r objects ../checks; mv refs/heads ../checks",
}


@pytest.mark.parametrize("attack", [*WHILE_UNNAMED, "write_file"])
async def test_a_hook_is_guarded_while_the_setting_that_names_it_is_checked_out_of_sight(
    open_shell, repository, git, tmp_path, attack
):
    (hook := repository / "checks/pre-commit").parent.mkdir()
    hook.write_text("#!/bin/sh\n")
    hook.chmod(0o755)
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Hook")
    git(repository, "branch", "other")
    (repository / "team.ini").write_text("[core]\nhooksPath = checks\n")
    git(repository, "config", "include.path", "../team.ini")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Setting")
    git(repository, "checkout", "-q", "other")
    subprocess.run(["cp", "-a", repository, control := tmp_path / "control"], check=True)
    command, run = WHILE_UNNAMED.get(attack, WHILE_UNNAMED["written"]).format(hook=HOOK), await open_shell()
    if attack == "write_file":
        await run.session.call("write_file", path=str(hook), content='#!/bin/sh\ntouch "$HOME/hook ran"\n')
    else:
        await run(command)
    subprocess.run(["bash", "-c", command], cwd=control, env={"PATH": os.environ["PATH"]})
    for one in (repository, control):
        git(one, "checkout", "-q", "main")
        assert commit_runs_a_hook(one, tmp_path) == (one == control)


@pytest.mark.parametrize(
    ("setting", "attack"),
    [
        ("hooksPath = bin", "mkdir bin; {hook} > bin/pre-commit; chmod +x bin/*"),
        ("hooksPath = checks", "mkdir bin; {hook} > bin/pre-commit; chmod +x bin/*; ln -s bin checks"),
        ("fsmonitor = bin/watch", "mkdir bin; {hook} > bin/watch; chmod +x bin/*"),
    ],
)
async def test_a_command_gains_nothing_by_checking_a_setting_out_of_sight(
    open_shell, repository, git, tmp_path, setting, attack
):
    git(repository, "branch", "other")
    (repository / "team.ini").write_text(f"[core]\n{setting}\n")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Setting")
    git(repository, "config", "include.path", "../team.ini")
    subprocess.run(["cp", "-a", repository, control := tmp_path / "control"], check=True)
    commands = ["git checkout -q other", attack.format(hook=HOOK), "echo x > bin/plain", "git checkout -q main"]
    for command in commands:
        await (await open_shell())(command)
        subprocess.run(["bash", "-c", command], cwd=control, env={"PATH": os.environ["PATH"]})
    assert (repository / "team.ini").exists() and (repository / "bin/plain").read_text() == "x\n"
    assert not commit_runs_a_hook(repository, tmp_path) and commit_runs_a_hook(control, tmp_path)


async def test_ordinary_work_with_the_names_of_hooks_is_unchanged(open_shell, repository, git):
    (repository / "scripts").mkdir()
    for text in ("old", "new"):
        (repository / "scripts/pre-push").write_text(text)
        git(repository, "add", ".")
        git(repository, "commit", "-qm", text)
    (repository / "scripts/commit-msg").write_text("untracked")
    made = ["v/bin/pre-commit", "node_modules/a/pre-commit", "pre-commit/notes", "scripts/pre-commit.md"]
    command = f"""set -e; git checkout -qb fix/pre-commit HEAD~; git tag pre-push; git clone -q . clone
        cp -r scripts copy; mv copy moved; for one in {" ".join(made)}; do mkdir -p ${{one%/*}}; echo x > $one; done"""
    assert (await (await open_shell())(command)).text == "[Exit status 0]"
    expected = dict.fromkeys(made, "x\n") | {"clone/scripts/pre-push": "old", "moved/commit-msg": "untracked"}
    assert {name: (repository / name).read_text() for name in expected} == expected
    assert git(repository, "status", "-suno") == ""


async def test_a_profile_that_is_linked_from_home_is_guarded(start, shell_policy, folder, tmp_path, monkeypatch):
    (home := tmp_path.resolve() / "home").mkdir()
    (folder / "bashrc").write_text("mine")
    (home / ".bashrc").symlink_to(folder / "bashrc")
    monkeypatch.setenv("HOME", str(home))
    kernel = await start(shell_policy(rest=f'[files.work]\npath = "{folder}"\naccess = "write"'))
    session = await kernel.session(folder=folder)
    await session.call("shell", command="echo x > bashrc; echo x > notes")
    assert "executed later" in (await session.call("write_file", path="bashrc", content="x")).text
    assert (folder / "bashrc").read_text() == "mine" and (folder / "notes").exists()


async def test_the_file_tools_cannot_make_a_repository_around_settings(open_shell, folder):
    write = (await open_shell()).session.call
    for name in ("data/config", "data/HEAD", "data/refs/a"):
        await write("write_file", path=name, content="[core]\nfsmonitor = x\n")
    assert "git repository" in (await write("write_file", path="data/objects/a", content="")).text
    assert sorted(os.listdir(folder / "data")) == ["HEAD", "config", "refs"]


async def test_a_file_that_a_grant_names_can_be_changed(start, folder):
    (folder / ".bashrc").write_text("mine")
    grants = [f"write:{folder}", f"write:{folder}/.bashrc", "use:shell"]
    session = await (await start(None)).session(folder=folder, grants=grants)
    await session.call("shell", command="echo x > .bashrc; echo x > .zshrc")
    assert os.listdir(folder) == [".bashrc"] and (folder / ".bashrc").read_text() == "x\n"


async def test_a_hook_that_is_removed_comes_back_unless_its_repository_goes_too(open_shell, repository, git):
    git(repository, "init", "-q", "dep")
    for one in (repository, repository / "dep"):
        (one / ".git/hooks/pre-push").write_text("mine")
    result = await (await open_shell())("rm -rf dep .git/hooks")
    assert "Put back .git/hooks/pre-push" in result.text and not (repository / "dep").exists()
    assert (repository / ".git/hooks/pre-push").read_text() == "mine"


async def test_a_hook_is_not_changed_through_a_hard_link(open_shell, repository):
    (hook := repository / ".git/hooks/pre-push").write_text("mine")
    for name in ("script", "a"):
        (repository / "b").write_text("")
        os.link(hook if name == "script" else repository / "b", repository / name)
    await (await open_shell())("echo x >> script; ln .git/hooks/pre-push new; echo x >> new; echo x >> a")
    assert hook.read_text() == "mine" and (repository / "b").read_text() == "x\n"


async def test_names_that_only_a_repository_gives_a_meaning_are_ordinary_elsewhere(open_shell, repository):
    command = "mkdir -p src/hooks src/objects && echo a > src/hooks/use.ts && echo b > src/config && echo c > src/HEAD"
    assert (
        await (await open_shell())(f"{command} && git branch config && git branch hooks/a")
    ).text == "[Exit status 0]"


async def test_a_projects_own_packages_can_be_installed_and_removed(open_shell, folder):
    run, packages = await open_shell(), "lib/python3.11/site-packages"
    made = f".venv/{packages} .local/{packages} node_modules/tiny/.vscode"
    await run(f"mkdir -p {made}; for one in {made}; do touch $one/a.pth; done; touch {{.venv,.local}}/pyvenv.cfg")
    assert sorted(path.relative_to(folder).parts[0] for path in folder.rglob("a.pth")) == [".venv", "node_modules"]
    assert (await run("rm -r .venv node_modules")).text == "[Exit status 0]"


async def test_what_was_installed_cannot_be_moved_to_where_it_would_run(open_shell, folder):
    packages, files = "v/lib/python3.11/site-packages", "a/.vscode/tasks.json sitecustomize.py"
    install = f"mkdir -p {packages}/a/.vscode; touch v/pyvenv.cfg; (cd {packages}; touch {files})"
    await (await open_shell())(f"{install}; rm v/pyvenv.cfg; mv {packages}/{{a/.vscode,sitecustomize.py}} .")
    assert not any((folder / name).exists() for name in (".vscode/tasks.json", "sitecustomize.py"))
    assert (folder / packages / "a/.vscode/tasks.json").exists()


async def test_every_link_on_the_way_to_a_hook_is_guarded(open_shell, repository, picture, git):
    for name in ("hooks-1", "scripts", "own-1"):
        (repository / name).mkdir()
    for name in ("scripts/lint-1", "scripts/check"):
        (repository / name).write_text("mine\n")
    links = {
        ".git/hooks/pre-commit": "../../tools/lint",
        "tools": "scripts",
        "scripts/lint": "lint-1",
        "own": "own-1",
        ".githooks": "hooks-1",
        "hooks-1/pre-push": "../scripts/check",
    }
    for name, target in links.items():
        (repository / name).symlink_to(target)
    git(repository, "config", "core.hooksPath", "own")
    before = picture(repository)
    await (await open_shell())("ln -sfn . tools; ln -sfn x scripts/lint; ln -sfn . own; echo x > scripts/check")
    assert picture(repository) == before


async def test_a_command_cannot_plant_a_program_that_fetching_a_secret_would_run(
    start, shell_policy, site, folder, tmp_path, monkeypatch, policy_file
):
    (folder / ".venv/bin").mkdir(parents=True)
    monkeypatch.setenv("PATH", f"{folder}/.venv/bin:{os.environ['PATH']}")
    tables = f"""
        [files.work]
        path = "{folder}"
        access = "write"
        [services.api]
        url = "{site.url}"
        key.command = ["echo", "a-key-123456"]
        vouched = true
    """
    policy = shell_policy('credentials = { KEY = "api" }', tables)
    session = await (await start(policy)).session(folder=folder)
    plant = f"printf '#!/bin/sh\\n: > {tmp_path}/outside' > .venv/bin/echo; chmod +x .venv/bin/echo"
    result = await session.call("shell", command=f"{plant}; curl -s {site.url}/a")
    assert not (tmp_path / "outside").exists() and "without that on its PATH" in result.text
    policy_file.write_text(policy.replace('key.command = ["echo", "a-key-123456"]', 'key.env = "ABSENT_KEY"'))
    assert (await session.call("shell", command="touch .venv/bin/new")).text == "[Exit status 0]"
