"""A full disk, clocks that jump, a write cut short and two kernels: nothing is lost, repeated or done unrecorded."""

import contextlib
import itertools
import os
import resource
import socket
import sqlite3
from pathlib import Path

import psutil
import pytest
import trio
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

import lockgate
from lockgate.capabilities import clock
from lockgate.capabilities.chain import Verifier
from lockgate.capabilities.frames import encode
from lockgate.capabilities.handles import HandleRefused, HandleTable
from lockgate.capabilities.labels import Label
from lockgate.capabilities.requests import Read
from lockgate.capabilities.scopes import FileScope
from lockgate.kernel.sessions import Record, Sessions
from lockgate.kernel.store.folder import Store
from lockgate.kernel.store.undo import Change
from lockgate.kernel.wire import Wire
from lockgate.workers.gate.values import History

PAGE = 4_096
DAY = 86_400

PLUGIN = """
import os, time
from lockgate.workers import Folder, ReadableFile, WritableFile, tool

@tool
def copy(source: ReadableFile, target: WritableFile, times: int = 1):
    "Copy a file, and show it."
    target.write_text(source.read_text() * times)
    return source.read_text()

@tool
def linger(note: WritableFile, signals: Folder):
    "Say that it runs, and end once told to."
    note.write_text("running")
    while "go" not in [entry.name for entry in signals.list()]:
        time.sleep(0.01)

@tool
def pid():
    "Its process number."
    return os.getpid()
"""


@pytest.fixture
def kernel(configure, write_plugin, folder):
    (folder / "source").write_text("private words")
    return configure(f'[files.work]\npath = "{folder}"\naccess = "write"', write_plugin(PLUGIN))


async def until(holds):
    with trio.fail_after(30):
        while not holds():
            await trio.sleep(0.005)


@contextlib.contextmanager
def room_for(kernel, size):
    """No file of the kernel's can grow past `size`. Its write-ahead log is emptied first, so that is the room in it."""
    with contextlib.closing(sqlite3.connect(Path(kernel.state, "state.db"))) as database:
        assert database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0
    usual = resource.prlimit(kernel.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(kernel.pid, resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(kernel.pid, resource.RLIMIT_FSIZE, usual)


async def verified_since(kernel, checkpoint):
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(kernel.ledger_key))
    verifier = Verifier(key, rows=checkpoint.seq, head=checkpoint.hash)
    last = await kernel.checkpoint()
    rows = [entry.row async for entry in kernel.ledger(last=last.seq - checkpoint.seq)]
    for row in rows:
        verifier.add(row)
    assert verifier.signed == last.seq
    return rows


async def history(kernel, session):
    rows = [entry.row async for entry in kernel.ledger(session.id)]
    return [row.facts.get("verdict") or row.facts["status"] for row in rows if row.kind in ("decision", "outcome")]


async def copy_with_room(kernel, target, pages):
    """Whether the call got as far as its intent, its write, its outcome and its result."""
    events, result = [], None
    session = await kernel.session(folder=target.parent, on_event=events.append)
    with room_for(kernel, pages * PAGE):
        try:
            result = await session.call("copy", source="source", target=target.name)
        except lockgate.LockgateError as error:
            assert "the state folder cannot be used" in str(error)
    # Taking the session up again settles a call whose outcome could not be stored.
    resumed = await kernel.session(resume=session.id)
    recorded = await history(kernel, session)
    assert recorded in ([], ["allow", "unknown"], ["allow", "interrupted"], ["allow", "ok"])
    if target.exists():
        assert recorded and target.read_text() == "private words"
    if result is None:
        assert "private words" not in repr(events)
    else:
        assert result.text == "private words" and resumed.label.level == "internal"
    return bool(recorded), target.exists(), "ok" in recorded, result is not None


async def test_a_disk_that_fills_at_any_step_of_a_call_lets_nothing_happen_unrecorded(kernel, folder):
    await (await kernel.session(folder=folder)).call("pid")
    start, stages, numbers = await kernel.checkpoint(), set(), itertools.count()
    # It fails before the intent, the write, the outcome and the label, and then there is room.
    every_stage = {tuple(step < done for step in range(4)) for done in range(5)}
    # A step needs a few more pages when one of them splits, so one sweep may pass over a short stage.
    for _ in range(10):
        for pages in itertools.count():
            stages.add(stage := await copy_with_room(kernel, folder / f"copy{next(numbers)}", pages))
            if all(stage):
                break
        if stages >= every_stage:
            break
    assert stages == every_stage
    assert await verified_since(kernel, start)


async def test_a_write_that_does_not_fit_leaves_the_old_file_and_nothing_else(kernel, folder):
    (folder / "target").write_text("as it was")
    session = await kernel.session(folder=folder)
    await session.call("pid")
    with room_for(kernel, 100 * PAGE):
        result = await session.call("copy", source="source", target="target", times=50_000)
    assert result.error and "File too large" in result.text
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "source": "private words",
        "target": "as it was",
    }
    assert not (await session.call("copy", source="source", target="target", times=50_000)).error


def test_recovery_removes_the_draft_of_a_write_that_was_cut_short(state, folder):
    store = Store(str(state))
    sessions, change = Sessions(store), Change(path=str(folder / "note"), after="")
    history = History(label=Label(level="public"))
    record = Record(folder=str(folder), grants=None, expires=None, audience=None, actor="test", history=history)
    with contextlib.closing(store.database):
        with sessions.use(sessions.create(record)) as session:
            session.begin("call")
            store.undo.keep(session.id, change, None)
        for name in ("note", change.draft, ".lockgate-of-another-write"):
            (folder / name).touch()
        sessions.recover()
    assert sorted(os.listdir(folder)) == [".lockgate-of-another-write", "note"]


async def test_a_spare_worker_that_was_killed_costs_no_call(kernel, folder):
    session, process = await kernel.session(folder=folder), psutil.Process(kernel.pid)
    used = int((await session.call("pid")).text)

    def spares():
        return [
            worker for template in process.children() for worker in template.children() if "workers" in name(worker)
        ]

    def name(worker):
        with contextlib.suppress(psutil.NoSuchProcess):
            return " ".join(worker.cmdline())
        return ""

    await until(lambda: not psutil.pid_exists(used) and spares())
    for spare in spares():
        with contextlib.suppress(psutil.NoSuchProcess):
            spare.kill()
            await until(lambda spare=spare: spare.status() == psutil.STATUS_ZOMBIE)
    await kernel.overview()
    assert not (await session.call("pid")).error


async def test_two_kernels_share_one_chain_and_never_one_running_session(kernel, folder):
    start, busy = await kernel.checkpoint(), await kernel.session(folder=folder)
    idle = await kernel.session(folder=folder)

    async def work(one, name):
        session = await one.session(folder=folder)
        for number in range(5):
            assert not (await session.call("copy", source="source", target=f"{name}{number}")).error

    async with contextlib.AsyncExitStack() as stack:
        async with trio.open_nursery() as lingering:
            lingering.start_soon(lambda: busy.call("linger", note="note", signals="."))
            await until((folder / "note").exists)
            other = await stack.enter_async_context(lockgate.start(kernel.policy, kernel.state))
            with pytest.raises(lockgate.LockgateError, match="in use by another process"):
                await other.session(resume=busy.id)
            async with trio.open_nursery() as both:
                both.start_soon(work, kernel, "first")
                both.start_soon(work, other, "second")
            (folder / "go").touch()
        # The second kernel's start did not take the running call for a dead kernel's.
        assert await history(other, busy) == ["allow", "ok"]
        assert (await other.session(resume=busy.id)).label == busy.label != Label(level="public")
        # Each kernel sees what the other did to a session that it had itself used before.
        await other.session(resume=idle.id, level="confidential")
        assert (await idle.call("no_such_tool")).label.level == "confidential"
        rows = await verified_since(kernel, start)
        await other.forget(idle.id)
        with pytest.raises(lockgate.LockgateError, match="has been forgotten"):
            await idle.call("no_such_tool")
    assert [row.facts["status"] for row in rows if row.kind == "outcome"] == ["ok"] * 11


async def test_descriptors_sent_with_a_frame_are_closed_unopened():
    ours, theirs = socket.socketpair()
    watched, passed = socket.socketpair()
    with contextlib.closing(Wire(ours)) as wire, theirs, watched:
        with passed:
            socket.send_fds(theirs, [encode(Read(stream=1))], [passed.fileno()] * 100)
        watched.setblocking(False)
        with pytest.raises(BlockingIOError):
            watched.recv(1)
        assert await wire.receive() == encode(Read(stream=1))[4:]
        assert watched.recv(1) == b""


class Machine:
    """Stands in for the `time` module, with Linux's three clocks."""

    CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME = range(3)

    def __init__(self):
        self.clocks = [1_800_000_000.0, 50.0, 50.0]

    def clock_gettime(self, which):
        return self.clocks[which]

    def time(self):
        return self.clocks[self.CLOCK_REALTIME]

    def monotonic(self):
        return self.clocks[self.CLOCK_MONOTONIC]

    def run(self, seconds):
        self.clocks = [reading + seconds for reading in self.clocks]

    def suspend(self, seconds):
        self.run(seconds)
        self.clocks[self.CLOCK_MONOTONIC] -= seconds

    def set_calendar(self, by):
        self.clocks[self.CLOCK_REALTIME] += by


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(clock, "time", machine)
    return machine


@pytest.mark.parametrize("passes", [Machine.run, Machine.suspend])
@pytest.mark.parametrize("jump", [0, -DAY, DAY])
def test_a_handle_lasts_its_time_whatever_the_calendar_does_and_through_a_suspension(machine, passes, jump):
    table = HandleTable(Ed25519PrivateKey.generate())
    handle = table.mint(
        FileScope(path="/a"), session="s", call="c", channel=1, expires=clock.now() + 60, uses=9, size=9
    )
    machine.set_calendar(jump)
    passes(machine, 59)
    claims = table.check(handle, 1, clock.now())
    passes(machine, 1)
    with pytest.raises(HandleRefused, match="expired"):
        table.check(handle, 1, clock.now())
    with pytest.raises(HandleRefused, match="expired"):
        table.spend(claims, clock.now(), size=1)


@pytest.mark.parametrize("passes", [Machine.run, Machine.suspend])
def test_setting_the_calendar_back_does_not_put_off_a_stored_deadline(machine, passes):
    deadline = clock.Deadline.model_validate_json(clock.Deadline.after(60).model_dump_json())
    machine.set_calendar(-DAY)
    passes(machine, 45)
    assert deadline.left() == 15


def test_setting_the_calendar_forward_brings_a_deadline_on(machine):
    deadline = clock.Deadline.after(60)
    machine.set_calendar(DAY)
    assert deadline.left() < 0


def test_after_a_reboot_a_deadline_goes_by_the_calendar(machine):
    deadline = clock.Deadline.after(60).model_copy(update={"boot": "an earlier boot", "since_boot": 0.0})
    machine.run(45)
    assert deadline.left() == 15
