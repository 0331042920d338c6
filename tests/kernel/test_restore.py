"""What undo and restore set aside, and where they will not write."""

import contextlib
import os
import signal
import sqlite3

import pytest
import trio

import lockgate

ASK = 'working_folder = "ask"'


@pytest.fixture
def undone(folder):
    """Has a session write a file, and undoes that. Gives the item that holds what it wrote."""

    async def undone(kernel, path, content="agent"):
        session = await kernel.session([f"write:{folder}"], folder=folder)
        assert not (await session.call("write_file", path=path, content=content)).error
        (one,) = await kernel.undo(session.id)
        return one.set_aside

    return undone


async def test_restore_sets_aside_what_it_replaces_under_a_new_number(configure, undone, folder):
    item = await undone(kernel := configure(ASK), "note")
    (folder / "note").write_text("mine")
    (done,) = await kernel.restore(item)
    assert (done.outcome, (folder / "note").read_text()) == ("restored", "agent") and done.set_aside > item
    assert [one.id for one in await kernel.set_aside() if one.id >= item] == [done.set_aside]
    assert [one.text for one in await kernel.set_aside_files(done.set_aside)] == ["mine"]
    with pytest.raises(lockgate.UsageError, match=f"nothing is set aside under the number {item}"):
        await kernel.restore(item)


async def test_restore_makes_the_folders_that_have_gone(configure, undone, folder):
    (folder / "a/b").mkdir(parents=True)
    item = await undone(kernel := configure(ASK), "a/b/note")
    (folder / "a/b").rmdir()
    (folder / "a").rmdir()
    assert [(one.outcome, one.set_aside) for one in await kernel.restore(item)] == [("restored", None)]
    assert (folder / "a/b/note").read_text() == "agent"


async def test_nothing_is_restored_through_a_link(configure, undone, folder, tmp_path):
    (folder / "inner").mkdir()
    behind, over = [await undone(configure(ASK), path) for path in ("inner/note", "note")]
    (folder / "inner").rename(tmp_path / "outside")
    (folder / "inner").symlink_to(tmp_path / "outside")
    (folder / "note").symlink_to(tmp_path / "outside/note")
    assert [one.outcome for item in (behind, over) for one in await configure(ASK).restore(item)] == [
        "restored",
        "kept",
        "restored",
    ]
    assert not list((tmp_path / "outside").iterdir()) and not (folder / "note").is_symlink()
    assert behind in [one.id for one in await configure(ASK).set_aside()]


async def test_nothing_is_restored_over_the_policy(start, undone, folder):
    item = await undone(await start(ASK), "policy.toml", 'mode = "balanced"')
    (done,) = await (await start("# mine", folder / "policy.toml")).restore(item)
    assert "own policy" in done.reason and (folder / "policy.toml").read_text() == "# mine"


async def test_an_item_is_encrypted_and_kept_for_the_full_retention_time(start, undone, state):
    await undone(await start(ASK), "heron.md", "a heron")
    assert not any(b"heron" in path.read_bytes() for path in (state / "snapshots").iterdir())
    with sqlite3.connect(state / "state.db") as database:
        assert "heron" not in repr(database.execute("SELECT * FROM blobs WHERE kind = 'set-aside'").fetchall())
        database.execute("UPDATE sessions SET updated = '2001-01-01'")
    kernel = await start("ledger.keep_days = 30")
    (item,) = await kernel.set_aside()
    await kernel.forget(item.session)
    assert await kernel.set_aside() == []


async def test_an_undo_that_is_killed_loses_nothing_and_can_be_run_again(start, folder, state):
    names, kernel = [str(number) for number in range(12)], await start(ASK)
    session = await kernel.session([f"write:{folder}"], folder=folder)
    for name in names:
        (folder / name).write_text("first\n" * 500_000)
        await session.call("write_file", path=name, content="agent")
        (folder / name).write_text("mine")

    async def kill_once_it_writes():
        while (folder / "0").stat().st_size == len("mine"):
            await trio.lowlevel.checkpoint()
        os.kill(kernel.pid, signal.SIGKILL)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(kill_once_it_writes)
        with contextlib.suppress(lockgate.LockgateError):
            await kernel.undo(session.id, force=True)
    await trio.to_thread.run_sync(os.waitid, os.P_PID, kernel.pid, os.WEXITED | os.WNOWAIT)
    survivor = await start(ASK)
    assert sorted(os.listdir(folder)) == sorted(names)
    assert [one.text for one in await survivor.set_aside_files(1)] == ["mine"] * len(names)
    await survivor.undo(session.id, force=True)
    assert {(folder / name).read_text() for name in names} == {"first\n" * 500_000}
    assert await survivor.undo() == []
