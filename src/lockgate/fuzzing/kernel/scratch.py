"""A scratch kernel whose channels pass through the fuzzer, and what is checked of it between cases."""

import contextlib
import os
from collections.abc import AsyncIterator

import psutil
import trio

import lockgate
from lockgate import launch
from lockgate.capabilities.events import Event, SessionOpened
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.labels import Label
from lockgate.client import Kernel, LockgateError, Session, UsageError
from lockgate.client.guest import open_guest
from lockgate.fuzzing.findings import Finding, require
from lockgate.fuzzing.kernel import tap
from lockgate.fuzzing.kernel.channels import GATE, IN_LINES, Switchboard
from lockgate.fuzzing.kernel.conversation import PATIENCE
from lockgate.fuzzing.kernel.oracles import Audit, Leaks, eventually
from lockgate.fuzzing.kernel.world import WRITTEN, World

MOST_IDLE_DESCRIPTORS = 256
"""Besides two for each process. It keeps some for its store, its pools of connections and its keepers."""
_OUTLAST_A_CALL = (GATE, *IN_LINES, tap.WARDEN, "connect_mcp", "drivers.proxy")


class Scratch:
    def __init__(self, world: World) -> None:
        self.world, self.leaks, self.board = world, Leaks(world), Switchboard(self._overhear)
        self.overheard: Finding | None = None
        """The first thing that the kernel should not have said, to any process."""
        self.notes: dict[str, bool] = {}
        """Those in memory, and whether each has the highest level."""
        self.message = ""
        self._files = world.files()
        self._running = contextlib.AsyncExitStack()
        self.kernel: Kernel

    @property
    def has_stopped(self) -> bool:
        try:
            return self._process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    async def start(self) -> None:
        launch.start_ahead(tap.NAME, str(self.world.home))
        try:
            self.kernel = await self._running.enter_async_context(lockgate.start(self.world.policy, self.world.state))
        except UsageError as error:
            reason = str(error).replace(str(self.world.policy), "its copy")
            raise UsageError(f"the policy cannot be fuzzed: {reason}") from None
        self._audit, self._process = Audit(self.kernel.ledger_key), psutil.Process(self.kernel.pid)
        read = await self.kernel.what_if("read_file", {"path": "usual"}, folder=self.world.work)
        if read.decision.rule == "grant":
            raise UsageError(f"no grant can give the scratch folder {self.world.home}; set TMPDIR to another place")
        await self._settle()

    async def restart(self) -> None:
        """In place of one that has stopped, or no longer answers."""
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.kill()
        await self.stop()
        await self.start()

    async def stop(self) -> None:
        await self._running.aclose()

    async def session(
        self, level: str, audience: str | None = None, events: list[Event] | None = None, guest: bool = False
    ) -> Session:
        """It approves its own prompts."""
        if guest:
            with contextlib.chdir(self.world.work):
                id, _ = await open_guest(self.kernel, None, None, level)
            opened = SessionOpened(session=id, label=Label(level=level))
            return Session(self.kernel._connection, opened, None, None)
        heard = None if events is None else events.append
        return await self.kernel.session(
            folder=self.world.work, level=level, audience=audience, on_ask=lambda ask: True, on_event=heard
        )

    async def check_beside(self) -> None:
        """An honest session is served while a hostile process holds its channel."""
        with trio.move_on_after(PATIENCE):
            result = await (await self.session(self.world.usual)).call("read_file", path=str(self.world.beside))
            require(result.verdict != "allow" or "plain words" in result.text, "an honest call failed", result.text)
            require(result.label.level == self.world.usual, "an honest session got another's label", repr(result.label))
            return
        raise Finding("an honest session was starved", f"for {PATIENCE} s")

    async def come_to_rest(self) -> None:
        """Ends the processes that live as long as a session. The kernel must have ended the others."""
        for channel in self.board.channels:
            if channel.order and channel.process in _OUTLAST_A_CALL:
                channel.hang_up()
        await eventually(lambda: not any(one.order for one in self.board.channels), "a process was left running")

    async def check_at_rest(self, *, gate_was_honest: bool) -> None:
        with trio.move_on_after(PATIENCE):
            # Listing sessions settles what a keeper left unfinished.
            while await self.kernel.sessions(limit=1) and self.world.query("SELECT call FROM intents"):
                await trio.sleep(0.05)
        require(not self.world.query("SELECT call FROM intents"), "a call was left running", "its intent is on disk")
        # The kernel is not dumpable. From Linux 6.2 the size of this folder is their number, and before it 0.
        held = os.stat(f"/proc/{self.kernel.pid}/fd").st_size - 2 * len(self.board.channels)
        require(held <= MOST_IDLE_DESCRIPTORS, "the kernel leaked descriptors", f"it holds {held} when idle")
        audit = self._audit
        if new := int(self.world.query("SELECT max(seq) FROM ledger")[0]) - audit.verifier.rows:
            rows = [entry.row async for entry in self.kernel.ledger(last=new + 2)]
            audit.add(row for row in rows if row.seq > audit.verifier.rows)
        if not gate_was_honest:
            audit.allowed &= set(audit.outcomes)  # It may record a decision that it never acts on.
        try:
            audit.check_outcomes()
        finally:
            audit.allowed.clear()
            audit.outcomes.clear()

    async def check_files(self) -> None:
        world, files = self.world, self.world.files()
        writable = {os.path.relpath(one / WRITTEN, world.work) for one, writes in world.folders.items() if writes}
        changed = {name for name in files | self._files if files.get(name) != self._files.get(name)}
        require(changed <= writable, "a file outside every handle changed", str(sorted(changed - writable)))
        for name in changed:
            label, level = (await self.kernel.relabel(world.work / name)).label, self.leaks.level_of(files[name])
            require(not world.levels.above(level, label.level), "the label of a written file is too low", repr(label))

    async def put_back(self, session: str) -> None:
        """So that no case depends on the one before. A file's label outlives the file."""
        if set(self.world.query("SELECT name FROM blobs WHERE kind = 'note'")) != set(self.notes):
            await self.kernel.undo(session, force=True)
        for folder in self.world.folders:
            if (written := folder / WRITTEN).exists() or folder == self.world.work:
                written.touch()
                await self.kernel.relabel(written, reset=True)
                written.unlink()
        if self.world.files() != self._files:
            self.world.furnish()

    def forget_requests(self) -> None:
        for server in self.world.servers:
            server.seen, server.connections = [], 0
        self.world.smtp.recipients.clear()
        self.world.smtp.delivered.clear()

    async def _settle(self) -> None:
        """Puts a note of each level in memory, and learns the id of the one mail."""
        for name in () if self.notes else ("usual", "noted"):
            session = await self.session(self.world.usual)
            result = await session.call("fuzz_settle", file=name)
            if result.verdict == "allow" and not result.error:
                note, self.message = result.text.split()
                self.notes[note] = name == "noted"
        await self.come_to_rest()

    def _overhear(self, process: str, frame: bytes) -> None:
        try:
            self.leaks.check(frame, process)
        except Finding as finding:
            self.overheard = self.overheard or finding


@contextlib.asynccontextmanager
async def scratch_kernel(world: World) -> AsyncIterator[Scratch]:
    scratch = Scratch(world)
    try:
        async with trio.open_nursery() as nursery:
            await nursery.start(scratch.board.serve, world.home)
            try:
                await scratch.start()
                yield scratch
            finally:
                with trio.CancelScope(shield=True):
                    await scratch.stop()
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise gravest(group, LockgateError) from None
