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
