"""A running kernel, as a front end sees it."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping

from pydantic import JsonValue

from lockgate.capabilities import commands, events
from lockgate.capabilities.chain import Row
from lockgate.capabilities.control import Prunable
from lockgate.capabilities.diffs import FileChange
from lockgate.capabilities.memory import NOTE_PREFIX
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.values import Value
from lockgate.client import changes, pins, pruning, replaying
from lockgate.client import held as held_calls
from lockgate.client.connection import (
    Connection,
    LockgateError,
    OnRecovered,
    UsageError,
    build,
    decoded,
    first_part,
    for_reader,
)
from lockgate.client.delivery import Delivery
from lockgate.client.doctor import Doctor
from lockgate.client.durations import seconds_in
from lockgate.client.opening import Path, absolute, known_level, opening
from lockgate.client.review import review
from lockgate.client.session import OnAsk, OnEvent, Session, run_or_report

OnResumed = Callable[[events.Outcome], object]
WhileResuming = Callable[[events.Ask], contextlib.AbstractAsyncContextManager[object]]


@contextlib.asynccontextmanager
async def start(
    policy: Path | None = None,
    state: Path | None = None,
    *,
    on_recovered: OnRecovered | None = None,
    missing_ok: bool = False,
) -> AsyncIterator["Kernel"]:
    """Start a kernel as a child process, for as long as the block lasts.

    `on_recovered` is called with each thing that is added to `Kernel.recovered`. With `missing_ok`, the built-in
    policy applies until `policy` exists, as it always does for the default file.
    """
    connection = Connection(on_recovered)
    try:
        boot = build(commands.Boot, policy=absolute(policy), state=absolute(state), missing_ok=missing_ok)
        ready = await connection.one(boot, events.Ready)
        yield Kernel(connection, ready)
    finally:
        await connection.close()


class Kernel:
    def __init__(self, connection: Connection, ready: events.Ready) -> None:
        self.pid: int = ready.pid
        self.policy: str | None = ready.policy
        self.state: str = ready.state
        self.ledger_key: str = ready.ledger_key
        self.own_addresses: tuple[str, ...] = ready.own_addresses
        self.recovered: list[events.Notice | events.SetAside] = connection.recovered
        """What this kernel has found, so far, of work that a dead one left unfinished."""
        self._connection = connection
        self._while_resuming: WhileResuming = contextlib.nullcontext
        """Entered before an answer whose task is to go on, and left when that has. `lockgate serve` replaces it."""

    async def session(
        self,
        grants: Iterable[str] | None = None,
        *,
        duration: str | float | None = None,
        level: str | None = None,
        audience: str | None = None,
        resume: str | None = None,
        folder: Path | None = None,
        job: str | None = None,
        gateway: bool = False,
        on_ask: OnAsk | None = None,
        on_event: OnEvent | None = None,
        warm: bool = False,
        output: bool = False,
    ) -> Session:
        """Open a session, or resume one by its id, the start of its id, or "last".

        With `grants` it gets those alone, and an empty list grants nothing. Without `on_ask`, a call
        that would ask is held. `warm` starts loading the model's SDK at once. `gateway` opens a session
        for an outside agent, as `lockgate mcp` does. With `output`, `on_event` gets what a plugin prints in a `call`.
        """
        command = await opening(self._connection, grants, level, resume, folder, duration, audience, job, warm, gateway)
        opened = await self._connection.one(command, events.SessionOpened)
        return Session(self._connection, opened, on_ask, on_event, output)

    async def sessions(
        self,
        limit: int = 50,
        *,
        offset: int = 0,
        session: str | None = None,
        search: str = "",
        status: str | None = None,
        level: str | None = None,
        stopped: bool = False,
        parent: str | None = None,
    ) -> list[events.SessionInfo]:
        """The sessions in the state folder, the most recently active first.

        `search` looks for all of its words in a session's tasks, folder, actor, topics and sources, and in its calls'
        tools, arguments and destinations. `parent` lists those that one session delegated to.
        """
        command = build(
            commands.ListSessions,
            limit=limit,
            offset=offset,
            session=session,
            search=search,
            status=status,
            level=level,
            stopped=stopped,
            parent=parent,
        )
        return await self._connection.collect(for_reader(command, recover=True), events.SessionInfo)

    async def overview(self) -> events.Overview:
        """Counts that change whenever anything does. It is cheap enough to poll."""
        return await self._connection.one(for_reader(commands.Look()), events.Overview)

    async def forget(self, session: str) -> list[str]:
        """Destroy the key of a session, and of those that it delegated to. Returns their ids."""
        report = await self._connection.one(build(commands.Forget, session=session), events.Reported)
        return list(report.parts)

    async def prune(
        self, older_than: str | float | None = None, *, only: Prunable | None = None, dry_run: bool = False
    ) -> list[events.Pruned]:
        """Remove the undo copies and transcripts of sessions unused for that long, or for as long as the policy says.

        A result with `in_use` was kept. Each `size` is what the session held, with its set-aside items' copies.
        """
        await self.held()  # drops those that have expired, which would keep their sessions in use
        return await pruning.prune(self._connection, older_than, only, dry_run=dry_run)

    async def checkpoint(self) -> Row:
        """Sign the ledger as it stands, and return that row. Kept elsewhere, it exposes a cut tail."""
        page = await self._connection.one(for_reader(commands.SignLedger(), sign=True), events.LedgerPage)
        if not page.entries:
            raise LockgateError("the ledger's checkpoint was not reported")
        return page.entries[0].row

    async def classified(self) -> list[events.Classified]:
        return await self._connection.collect(for_reader(commands.ListClassified()), events.Classified)

    async def unclassify(self, definition: str) -> None:
        await self._connection.collect(build(commands.Unclassify, definition=definition), events.Classified)

    async def pins(self, server: str | None = None) -> list[events.PinReport]:
        """Start an MCP server, or each in turn, and show how it differs from its pin."""
        session, servers = await self.session(job="pin"), await pins.servers_named(self._connection, server)
        return [await pins.compare(self._connection, session.id, name) for name in servers]

    async def pin(self, server: str, digest: str) -> None:
        """Accept the server as the report with that digest showed it."""
        command = build(commands.PinServer, session=(await self.session(job="pin")).id, server=server, digest=digest)
        await self._connection.collect(command, events.PinReport)

    async def try_policy(self, text: str, *, last: int = 500) -> tuple[int, list[events.Flip]]:
        """Check a draft, and replay the `last` decisions under it. Returns how many calls that was, and the flips."""
        return await replaying.preview(self._connection, text, last)

    async def review_policy(self, text: str | None = None) -> list[events.Finding]:
        """What in a draft, or else in the policy, would protect nothing or stop every call. `doctor` says the same."""
        return [one for one in await review(self._connection, text) if one.grade != "ok"]

    async def held(self) -> list[events.Ask]:
        """The calls that wait for an answer, oldest first."""
        return [*map(changes.as_of_now, await held_calls.waiting(self._connection))]

    async def answer(
        self,
        held: str,
        choice: commands.Choice,
        *,
        duration: str | float = "1h",
        resume: bool | None = None,
        by_channel: bool = False,
        on_set_aside: Callable[[events.SetAside], object] | None = None,
        on_answered: Callable[[events.Result | None], object] | None = None,
        on_event: OnEvent | None = None,
        on_resumed: OnResumed | None = None,
    ) -> events.Result | None:
        """Answer a held call. Approving decides it again and performs it, at most once.

        Returns None if it was refused, or if a run was waiting on it and performs it itself.
        With `resume`, which is the default for a job, the task then goes on unattended before this returns.
        `by_channel` holds the answer to what the chat channel may give.
        """
        command = build(commands.Answer, id=held, choice=choice, seconds=seconds_in(duration), by_channel=by_channel)
        ask = await held_calls.find(self._connection, held)
        goes_on = ask.task is not None and (ask.job is not None if resume is None else resume)
        async with self._while_resuming(ask) if goes_on else contextlib.nullcontext():
            answered = await held_calls.answer(self._connection, ask, command)
            if on_set_aside is not None:
                for item in answered.set_aside:
                    on_set_aside(item)
            if on_answered is not None:
                on_answered(answered.result)
            if goes_on and (run := held_calls.continuation(answered)):
                await self._go_on(ask, run, on_event, on_resumed)
        return answered.result

    async def _go_on(
        self, ask: events.Ask, run: commands.Run, on_event: OnEvent | None, on_resumed: OnResumed | None
    ) -> None:
        session = Session(self._connection, events.SessionOpened(session=run.session, label=ask.label), None, on_event)
        if (outcome := await run_or_report(session, run)) is None:
            return
        if on_resumed is not None:
            on_resumed(outcome)
        if run.deliver == "mail":
            delivery = Delivery.to_owner(self, ask.job or "a task", (await self._connection.table()).own_addresses)
            await delivery.send(session.with_callbacks(None, None), outcome, resumed=True)

    async def standing(self) -> list[events.Standing]:
        return await self._connection.collect(for_reader(commands.ListStanding()), events.Standing)

    async def revoke(self, standing: str) -> None:
        await self._connection.collect(build(commands.RevokeStanding, id=standing), events.Standing)

    async def undo(
        self, session: str | None = None, *, force: bool = False, last_turn: bool = False
    ) -> list[events.Undone]:
        """Put back what a session wrote (by default, the latest that wrote anything).

        A file that has changed since is kept, unless `force` is given. What is replaced is set aside first.
        With `last_turn`, only what the named session changed since the person's latest message goes back.
        The agent is told at the session's next turn.
        """
        if last_turn and session is None:
            raise UsageError("name the session whose last turn is to be undone")
        after = await changes.last_turn(self._connection, session) if last_turn and session else 0
        command = build(commands.Undo, session=session, force=force, after=after)
        undone = await self._connection.collect(command, events.Undone)
        if writer := next((one.session for one in undone if one.outcome != "kept"), None):
            await changes.tell_agent_of_undo(self._connection, writer, last_turn=last_turn)
        return undone

    async def changes(self, session: str, *, last_turn: bool = False) -> list[FileChange]:
        """Each file that a session changed, from before it did to the file as it is now."""
        after = await changes.last_turn(self._connection, session) if last_turn else 0
        return await changes.changes(self._connection, session, after)

    async def set_aside(self) -> list[events.SetAside]:
        """What a guard, an undo or a restore has set aside, oldest first."""
        return await self._connection.collect(for_reader(commands.ListSetAside(), recover=True), events.SetAside)

    async def set_aside_files(self, id: int) -> list[events.SetAsideFile]:
        """What restoring an item would write. Nothing is changed."""
        reports = await self._connection.collect(build(commands.ShowSetAside, id=id), events.Reported)
        return [decoded(first_part(report), events.SetAsideFile) for report in reports]

    async def restore(self, id: int) -> list[events.Undone]:
        """Put an item back, with the label that its content had. What that replaces is set aside in its turn."""
        return await self._connection.collect(build(commands.Restore, id=id), events.Undone)

    async def ledger(
        self,
        session: str | None = None,
        *,
        kind: str | None = None,
        last: int | None = None,
        before: int | None = None,
        after: int | None = None,
        detail: bool = False,
    ) -> AsyncGenerator[events.LedgerEntry, None]:
        """The ledger's rows in order. `detail` adds each row's decrypted content."""
        command = build(
            commands.ReadLedger, session=session, of=kind, last=last, before=before, after=after, detail=detail
        )
        with self._connection.exchange() as exchange:
            await exchange.send(for_reader(command))
            while isinstance(page := await exchange.receive(), events.LedgerPage):
                for entry in page.entries:
                    yield entry

    async def explain(self, call: str) -> events.Explanation:
        """Why a past call got its verdict, and what it would get under today's policy."""
        return await replaying.explain(self._connection, call)

    async def what_if(
        self,
        tool: str,
        arguments: Mapping[str, JsonValue],
        *,
        session: str | None = None,
        grants: Iterable[str] | None = None,
        level: str | None = None,
        folder: Path | None = None,
        typed: str = "",
    ) -> events.Explanation:
        """What a call would get, in a session as it stands or in a new one. Nothing is run or recorded."""
        call = build(ToolCall, tool=tool, arguments=dict(arguments))
        as_if = await opening(self._connection, grants, level, session, folder)
        command = build(commands.ExplainProposed, session=as_if, call=call, typed=typed)
        return await self._connection.one(command, events.Explanation)

    async def reach(
        self, grants: Iterable[str] | None = None, *, folder: Path | None = None
    ) -> tuple[list[events.ToolReach], list[str]]:
        """Each tool, and what it could touch in a new session with these grants; and what the list lacks.

        No server is started, and nothing is recorded.
        """
        command = commands.ListReach(session=await opening(self._connection, grants, None, None, folder))
        found = await self._connection.collect(command, Value)
        notices = [one.text for one in found if isinstance(one, events.Notice)]
        return [one for one in found if isinstance(one, events.ToolReach)], notices

    async def relabel(
        self,
        path: Path,
        *,
        level: str | None = None,
        topics: Iterable[str] | None = None,
        trusted: bool | None = None,
        reset: bool = False,
    ) -> events.Relabelled:
        """Set the label of a file or of `note:ID`. With no change, only look it up.

        `reset` returns a file to the policy's label, and a note to its writer's.
        """
        named = None if topics is None else tuple(topics)
        where = str(path) if str(path).startswith(NOTE_PREFIX) else absolute(path) or ""
        command = build(commands.Relabel, path=where, level=level, topics=named, trusted=trusted, reset=reset)
        command = command.model_copy(update={"level": await known_level(self._connection, command.level)})
        return await self._connection.one(command, events.Relabelled)

    async def judge(self, case: Mapping[str, JsonValue]) -> bool:
        """Put a case of your own to the judge, to measure it. It decides nothing."""
        session = await self.session([], job="judge")
        command = build(commands.AskJudge, session=session.id, case=dict(case))
        return (await self._connection.one(command, events.Judgement)).allowed

    async def doctor(self) -> list[events.Finding]:
        """Test the confinement from inside a worker, and check what the policy names."""
        return await Doctor(self._connection, await self._connection.table(), self.state, self.pid).findings()
