"""What is made ready or remembered between commands is used only while all that it was made from is unchanged."""

import os
import subprocess

import psutil
import pytest
import trio

from lockgate.workers.keeper import shells


@pytest.fixture
def waiting(folder):
    """The bash that waits for a session's next command in `folder`, once there is one."""

    async def waiting():
        while True:
            for one in psutil.process_iter(["cmdline"]):
                if (one.info["cmdline"] or [])[-1:] == [str(folder)]:
                    return one
            await trio.sleep(0.01)

    return waiting


def replace(path, text):
    path.with_name("draft").write_text(text)
    path.with_name("draft").rename(path)


async def test_a_spare_serves_one_command_of_its_own_session_and_a_dead_one_none(open_shell, kernel, waiting, folder):
    run = await open_shell()
    await run("true")
    (spare := await waiting()).kill()
    while spare.is_running():
        await trio.sleep(0.01)
    assert (await run("echo ran")).text == "ran\n[Exit status 0]"
    spare = await waiting()
    home = spare.environ()["HOME"]
    other = await kernel.session(folder=folder)
    assert spare.cwd() == home and home not in (await other.call("shell", command="echo $HOME")).text
    assert (await run("echo $HOME $PWD $# ${OLDPWD-none}; cat")).text == f"{home} {folder} 0 none\n[Exit status 0]"
    assert not spare.is_running()


async def test_what_changes_while_a_spare_waits_holds_for_the_next_command(open_shell, waiting, repository, git):
    secret, config = repository / ".env", repository / ".git/config"
    secret.write_text("A=MARKER")
    run = await open_shell()

    async def after(change, command):
        await waiting()
        change()
        return (await run(command)).text

    await run("true")
    assert "MARKER" not in await after(lambda: replace(secret, "B=MARKER"), "cat .env")
    assert "MARKER" not in await after(lambda: (repository / "a.key").write_text("MARKER"), "cat a.key")
    assert "later" in await after(lambda: replace(repository / "a.txt", "later"), "cat a.txt")
    rename = "git config user.name; echo '[alias] planted = !x' >> .git/config"
    assert (await after(lambda: git(repository, "config", "user.name", "Zoe"), rename)).startswith("Zoe\n")
    assert "Zoe" in config.read_text() and "planted" not in config.read_text()
    assert "has a hard link" in await after(lambda: os.link(secret, repository.parent / "other"), "cat .env")


async def test_a_folder_that_is_replaced_is_the_one_that_the_next_command_gets(open_shell, waiting, folder):
    run = await open_shell()
    await run("true")
    await waiting()
    folder.rename(old := folder.with_name("old"))
    folder.mkdir()
    await run(f"touch new {old}/new")
    assert os.listdir(folder) == ["new"] and os.listdir(old) == []


async def test_nothing_that_a_variable_names_runs_between_commands(open_shell, folder):
    (folder / "start").write_text(f"echo once >> {folder}/log")
    run = await open_shell(f'env = {{ BASH_ENV = "{folder}/start" }}')
    await run("true")
    await trio.sleep(0.2)
    assert (folder / "log").read_text() == "once\n"
    assert (await run("cat log")).text == "once\nonce\n[Exit status 0]"


async def test_a_program_that_is_installed_or_made_runnable_between_commands_runs(open_shell, tmp_path):
    (tools := tmp_path.resolve() / "tools").mkdir()
    run = await open_shell(f'env = {{ PATH = "{tools}:/usr/bin:/bin" }}')
    (tools / "hello").write_text("#!/bin/sh\necho greetings")
    assert "greetings" not in (await run("hello")).text
    (tools / "hello").chmod(0o755)
    assert "greetings" in (await run("hello")).text


def test_bash_runs_its_input_as_it_would_an_argument_and_none_that_is_cut_short(folder):
    text = "\x01\x7f\\ é漢😀\t$a\n" * 8_000
    command = f"cat <<'END'\n{text}END\necho $0 $LINENO; missing; exit 3"
    (argv, _), given = shells.invocation(str(folder), ahead=True), b"\n" + command.encode() + b"\xff"

    def run(given):
        return subprocess.run(argv, input=given, env={"LANG": "C.UTF-8"}, capture_output=True)

    whole, cut = run(given), run(given[:-1])
    assert (whole.stdout.decode(), whole.returncode) == (f"{text}{argv[0]} 8003\n", 3)
    assert b"line 8003: missing: command not found" in whole.stderr
    assert (cut.stdout, cut.returncode) == (b"", 126)


def test_with_no_bash_sh_does_the_same(folder, monkeypatch):
    monkeypatch.setattr(shells.shutil, "which", lambda *_, **__: None)
    (argv, waits), given = shells.invocation(str(folder), ahead=True), "\necho é $# $PWD\nexit 3".encode() + b"\xff"
    whole, cut = (subprocess.run(argv, input=one, capture_output=True) for one in (given, given[:-1]))
    assert (whole.stdout.decode(), whole.returncode, waits) == (f"é 0 {folder}\n", 3, False)
    assert (cut.stdout, cut.returncode) == (b"", 126)
