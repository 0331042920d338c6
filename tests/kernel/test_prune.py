"""Pruning frees the space of old undo copies and transcripts, and takes nothing else."""

import os
import sqlite3
import subprocess
import sys

import pytest
import trio

import lockgate
from lockgate.client.pruning import kept_open, size_on_disk
from lockgate.serve.process import open_serve
from lockgate.testing import Call, Turn

MB = 1_000_000


@pytest.fixture
def policy(folder):
    return f'[files.work]\npath = "{folder}"\naccess = "write"\n[shell]\nfolders = ["work"]\n'


@pytest.fixture
def changed(folder):
    """A session in which a file tool and a command each replace a file of 1 MB."""

    async def changed(kernel, name="big", **options):
        session = await kernel.session([f"write:{folder}", "use:shell"], folder=folder, **options)
        for suffix in ("-tool", "-shell"):
            (folder / f"{name}{suffix}").write_text(os.urandom(MB // 2).hex())
        assert not (await session.call("write_file", path=f"{name}-tool", content="new")).error
        assert not (await session.call("shell", command=f"echo new > {name}-shell")).error
        return session

    return changed


def lockgate_says(*words, policy_file, state):
    places = ["--policy", str(policy_file), "--state", str(state)]
    done = subprocess.run([sys.executable, "-m", "lockgate", *words, *places], capture_output=True, text=True)
    return done.returncode, " ".join((done.stdout + done.stderr).split())


def age(state, session):
    with sqlite3.connect(state / "state.db") as database:
        database.execute("UPDATE ledger SET time = '2001-01-01T00:00:00.000+00:00' WHERE session = ?", [session])


async def test_a_prune_frees_the_space_and_undo_says_so(start, policy, changed, folder, state, policy_file):
    session = await changed(kernel := await start(policy))
    assert await kernel.prune() == await kernel.prune("1h") == []
    (would,) = await kernel.prune(0, dry_run=True)
    assert (would.session, would.what) == (session.id, "undo") and 2 * MB < would.size < size_on_disk(state)
    sizes = {one.name: one.detail for one in await kernel.doctor() if one.area == "state"}
    assert sizes["size"].endswith(" MB") and sizes["undo copies"].startswith("2.0 MB, kept until")

    status, said = lockgate_says("prune", "--older-than", "0s", policy_file=policy_file, state=state)
    assert status == 0 and "Pruned the undo copies of 1 session." in said and "down from" in said
    assert size_on_disk(state) < MB // 2 and await kernel.prune(0) == []
    assert lockgate_says("ledger", "verify", "--strict", policy_file=policy_file, state=state)[0] == 0
    assert [one.row.facts async for one in kernel.ledger(kind="prune")] == [{"what": "undo", "why": "asked"}]

    for name in (session.id, None):
        (kept,) = await kernel.undo(name, force=True)
        assert kept.outcome == "kept" and "undo copies were pruned" in kept.reason
    with pytest.raises(lockgate.LockgateError, match="undo copies were pruned"):
        await kernel.changes(session.id)
    assert (folder / "big-tool").read_text() == "new"

    await session.call("shell", command="echo newer > big-shell")
    assert [one.outcome for one in await kernel.undo()] == ["restored", "kept"]
    assert (folder / "big-shell").read_text() == "new\n"


async def test_what_was_set_aside_outlasts_a_prune(start, policy, changed, folder, state):
    session = await changed(kernel := await start(policy))
    await session.call("shell", command="echo planted > .bashrc")
    await kernel.undo(session.id)
    await session.call("shell", command="rm big-shell")
    planted, undone = await kernel.set_aside()
    before = (state / f"snapshots/{session.id}.undo").stat().st_size
    (folder / "other").write_bytes(os.urandom(3 * MB))
    await session.call("shell", command="rm other")

    assert [one.in_use for one in await kernel.prune(0)] == [False] and await kernel.prune(0) == []
    assert (state / f"snapshots/{session.id}.undo").stat().st_size <= before
    assert await kernel.set_aside() == [planted, undone]
    for item in (planted, undone):
        await kernel.restore(item.id)
    assert [(folder / name).read_text() for name in (".bashrc", "big-tool", "big-shell")] == [
        "planted\n",
        "new",
        "new\n",
    ]


async def test_a_session_that_is_running_open_or_held_loses_nothing(start, policy, changed, folder, state):
    ask = 'rules = [{ name = "check", tool = ["list_files"], verdict = "ask" }]\n'
    kernel, other = await start(ask + policy), await start(ask + policy)
    chat, held, running = [await changed(kernel, name) for name in ("chat", "held", "running")]
    await held.call("list_files")

    with kept_open(str(state), chat.id):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(
                lambda: running.call("shell", command="touch began; until test -e end; do sleep .1; done")
            )
            while not (folder / "began").exists():
                await trio.sleep(0.05)
            for one in (kernel, other):
                assert [found.in_use for found in await one.prune(0)] == [True] * 3
            (folder / "end").touch()
    for session in (chat, held, running):
        assert "kept" not in [one.outcome for one in await kernel.undo(session.id)]
    assert [path.stat().st_size for path in folder.glob("*-*")] == [MB] * 6


async def test_a_delegate_is_pruned_only_with_its_parent(start, policy, folder, state, model):
    (folder / "note").write_text("old")
    handing = Turn(calls=[Call("delegate", {"task": "Write", "grants": ["write:."]})])
    writing = Turn(calls=[Call("write_file", {"path": "note", "content": "new"})])
    kernel = await start(policy + model([handing, writing, "Done.", "Done."]).route())
    session = await kernel.session(["write:."], folder=folder)
    await session.run("Write a note")
    (child,) = await kernel.sessions(parent=session.id)
    age(state, child.session)
    assert await kernel.prune("1d") == []
    age(state, session.id)
    assert [(one.session, one.what) for one in await kernel.prune("1d", only="undo")] == [(session.id, "undo")]
    assert ["pruned" in one.reason for one in await kernel.undo(session.id)] == [True]


async def test_a_session_without_its_transcript_keeps_its_label_and_says_so(start, policy, folder, model):
    (folder / "plan.md").write_text("A heron.")
    scripted = model([Turn(calls=[Call("read_file", {"path": "plan.md"})]), "It is a heron.", "I do not know."])
    session = await (kernel := await start(policy + scripted.route())).session(folder=folder)
    await session.run("Which bird?")
    assert [one.what for one in await kernel.prune(0)] == ["transcript"]

    events = []
    resumed = await kernel.session(resume=session.id, on_event=events.append)
    assert resumed.label == session.label and resumed.label.level == "internal"
    assert (await resumed.run("Again?")).answer == "I do not know." and "heron" not in scripted.requests[-1].text
    assert any("transcript was pruned" in one.text for one in events if one.event == "notice")


async def test_a_database_from_before_pruning_shrinks_too(start, policy, changed, state):
    state.mkdir()
    sqlite3.connect(state / "state.db").execute("PRAGMA journal_mode = WAL").connection.close()
    await changed(kernel := await start(policy))
    await kernel.prune(0)
    assert size_on_disk(state) < MB // 2


async def test_serve_prunes_what_the_policy_no_longer_keeps(start, policy, changed, state, policy_file):
    kernel = await start(policy)
    old, recent = await changed(kernel, "old"), await changed(kernel, "recent")
    age(state, old.id)
    (retaining := policy_file.with_name("retaining.toml")).write_text(f"ledger.keep_undo_days = 30\n{policy}")
    async with open_serve(str(retaining), str(state), print):
        while not (rows := [one.row async for one in kernel.ledger(kind="prune")]):
            await trio.sleep(0.5)
    assert [(row.session, row.facts["why"]) for row in rows] == [(old.id, "retention")]
    assert [one.outcome for one in await kernel.undo(recent.id)] == ["restored"] * 2


@pytest.mark.parametrize("given", [{"older_than": "30"}, {"older_than": -1}, {"older_than": 0, "only": "ledger"}])
async def test_a_bad_age_or_kind_is_refused(configure, given):
    with pytest.raises(lockgate.UsageError):
        await configure("").prune(**given)
