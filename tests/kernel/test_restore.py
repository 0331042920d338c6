"""What undo and restore set aside, and where they will not write."""

import sqlite3

import pytest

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
        assert "heron" not in repr(database.execute("SELECT * FROM set_aside").fetchall())
        database.execute("UPDATE sessions SET updated = '2001-01-01'")
    kernel = await start("ledger.keep_days = 30")
    (item,) = await kernel.set_aside()
    await kernel.forget(item.session)
    assert await kernel.set_aside() == []
