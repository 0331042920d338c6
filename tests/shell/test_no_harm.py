"""What the person does in a folder while a command runs there, or after a crash, is never taken for the command's."""

import contextlib
import os
import signal

import psutil
import pytest
import trio

import lockgate

WAIT = "touch started; until [ -e stop ]; do sleep 0.02; done"


async def appears(path):
    while not path.exists():
        await trio.sleep(0.01)


@pytest.fixture
def person_works(folder, tmp_path, git):
    def person_works():
        git(tmp_path, "init", "-q", "moved")
        git(tmp_path / "moved", "commit", "-q", "--allow-empty", "-m", "Mine")
        (tmp_path / "moved/.git/hooks/pre-push").write_text("mine")
        (tmp_path / "moved").rename(folder / "moved")
        git(folder, "init", "-q", "made")
        for name in (".bashrc", "reference/table", "note"):
            (folder / name).write_text("edited meanwhile")

    (folder / "reference").mkdir()
    return person_works


async def test_the_persons_work_during_a_command_is_neither_guarded_nor_undone(
    open_shell, kernel, folder, picture, person_works
):
    run = await open_shell(rest=f'[files.reference]\npath = "{folder}/reference"')
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run, f"echo the agent > note; {WAIT}")
        await appears(folder / "started")
        person_works()
        (folder / "stop").touch()
        mine = picture(folder)
    assert picture(folder) == mine
    outcomes = {os.path.basename(one.path): one.outcome for one in await kernel.undo(run.session.id)}
    assert outcomes == {"started": "removed", "note": "kept"}
    assert picture(folder) == {name: one for name, one in mine.items() if name != "started"}


@contextlib.asynccontextmanager
async def between(run, folder, first, second):
    """The block runs in the middle of one command."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run, f"{first}; touch started; until [ -e stop ]; do : > tick; sleep 0.02; done; {second}")
        await appears(folder / "tick")
        yield
        (folder / "stop").touch()


@pytest.mark.parametrize("then", ["echo two > note", "rm note", "mv note other"])
async def test_an_edit_between_two_writes_of_one_command_outlasts_undo(open_shell, kernel, folder, then):
    (note := folder / "note").write_text("first")
    run = await open_shell()
    async with between(run, folder, "echo one > note", then):
        note.write_text("edited meanwhile")
    assert [one.path for one in await kernel.undo(run.session.id) if one.outcome == "kept"] == [str(note)]
    assert note.read_text() == "edited meanwhile"
    await kernel.undo(run.session.id, force=True)
    assert note.read_text() == "first"
    await kernel.restore((await kernel.set_aside())[-1].id)
    assert note.read_text() == "edited meanwhile"


async def test_what_the_person_left_alone_in_a_command_is_undone_whole(open_shell, kernel, folder, picture):
    (folder / "note").write_text("first")
    before, run = picture(folder), await open_shell()
    first = "echo a > mine; echo a > note; mkdir d; echo a > d/f; ln d/f g; echo b >> g; echo c >> d/f; echo a > gone"
    async with between(run, folder, first, "echo b >> note; rm gone g; mv d e"):
        (folder / "mine").write_text("edited meanwhile")
    assert [one.path for one in await kernel.undo(run.session.id) if one.outcome == "kept"] == [f"{folder}/mine"]
    assert {name: one for name, one in picture(folder).items() if name not in ("mine", "stop")} == before


async def test_such_an_edit_comes_back_with_the_label_of_the_write_before_it(open_shell, kernel, folder):
    run = await open_shell(level="confidential")
    async with between(run, folder, "echo secret > note", "rm note"):
        (folder / "note").write_text("secret, and more")
    await kernel.undo(run.session.id)
    assert (folder / "note").read_text() == "secret, and more"
    assert "and more" not in (await (await open_shell())("cat note")).text


@pytest.mark.parametrize("then", ["git reset -q --hard HEAD~2", "rm -rf .git", "mv .git moved"])
async def test_a_commit_between_two_steps_of_one_command_outlasts_undo(open_shell, kernel, repository, git, then):
    run = await open_shell()
    first = "echo b > b; git add b; git -c user.name=A -c user.email=a@example.com commit -qm Agent"
    async with between(run, repository, first, then):
        git(repository, "commit", "-qm", "Mine", "--allow-empty")
    await kernel.undo(run.session.id, force=True)
    git(repository, "fsck")
    assert git(repository, "log", "--format=%s").split() == ["Mine", "Agent", "First"]
    assert not list(repository.glob(".git/**/*.lock"))


@pytest.mark.parametrize("packed_again", [False, True])
async def test_a_packed_commit_that_a_command_unlinks_outlasts_a_commit_made_meanwhile(
    open_shell, kernel, repository, git, packed_again
):
    git(repository, "commit", "-qm", "Second", "--allow-empty")
    git(repository, "gc", "-q")
    run = await open_shell()
    async with between(run, repository, "git reset -q --hard HEAD~", "true"):
        git(repository, "commit", "-qm", "Mine", "--allow-empty")
        if packed_again:
            git(repository, "gc", "-q")
    await kernel.undo(run.session.id)
    git(repository, "fsck")
    assert sorted(git(repository, "log", "--all", "--format=%s").split()) == ["First", "Mine", "Second"]


@pytest.mark.parametrize("killed", ["the kernel", "everything"])
async def test_recovery_changes_no_file_and_says_what_it_found(
    shell_policy, folder, policy_file, state, picture, person_works, killed
):
    policy_file.write_text(shell_policy(rest=f'[files.work]\npath = "{folder}"\naccess = "write"'))

    async def run(session):
        with contextlib.suppress(Exception):
            await session.call("shell", command=f"echo planted > .profile; {WAIT}")

    async with lockgate.start(policy_file, state) as doomed, trio.open_nursery() as nursery:
        nursery.start_soon(run, await doomed.session(folder=folder))
        await appears(folder / "started")
        others = psutil.Process(doomed.pid).children(recursive=True) if killed == "everything" else []
        for pid in (*(one.pid for one in others), doomed.pid):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    assert not (folder / ".profile").exists()
    person_works()
    mine = picture(folder)
    async with lockgate.start(policy_file, state) as kernel:
        await kernel.sessions()
        assert picture(folder) == mine
        assert "It had changed 1 path" in kernel.recovered[0].text
    assert not list((state / "snapshots").glob("*.journal"))


async def test_a_command_that_only_looks_leaves_a_closed_folder_closed(open_shell, folder):
    (closed := folder / "node_modules/closed").mkdir(parents=True)
    closed.chmod(0)
    await (await open_shell())("true")
    assert closed.stat().st_mode & 0o777 == 0


async def test_a_write_to_mapped_memory_is_undone(open_shell, kernel, folder):
    (folder / "note").write_text("mine")
    run = await open_shell()
    await run("""/usr/bin/python3 -c 'import mmap; f = open("note", "r+b"); mmap.mmap(f.fileno(), 0)[:] = b"ours"'""")
    assert (folder / "note").read_text() == "ours"
    await kernel.undo(run.session.id)
    assert (folder / "note").read_text() == "mine"
