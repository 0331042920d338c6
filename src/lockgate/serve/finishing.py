"""Finishes what `lockgate serve` began, even if it was stopped or killed meanwhile.

Work is noted before it begins, and struck out once it has been reported. After a restart it is carried on in its own
session, where the agent has all that it did, and is never begun anew.
"""

import collections
import contextlib
from collections.abc import AsyncIterator

import trio

from lockgate.capabilities import commands
from lockgate.capabilities.events import Ask, Outcome, SessionOpened
from lockgate.capabilities.stored.record import new_id
from lockgate.client import Kernel, LockgateError, Session
from lockgate.client.schedules import delivery_for, schedules_of
from lockgate.client.session import give_up, run_or_report
from lockgate.serve.host import SECONDS_BETWEEN_LOOKS, Host
from lockgate.serve.notebook import Begun, Notebook
from lockgate.serve.progress import Progress, progress_of

MAX_RESTARTS = 3
AT_ONCE = 4
MAIL_PAUSES = (30.0, 120.0, 600.0, 1_800.0)
"""Seconds before each further attempt at a mail of which nothing was sent."""
_RESULT_LOST = (
    "The person answered a call that a delegate left held, and Lockgate was stopped before it could pass on what came "
    "of that. Do not make the call again. Finish what you can without it, and say so."
)


class Finisher:
    def __init__(self, host: Host) -> None:
        self.notebook = Notebook(host.folder)
        self.running = collections.Counter[str | None]()
        """How many runs each schedule has that have not ended."""
        self._host, self._limit = host, trio.Semaphore(AT_ONCE)
        self._scopes: dict[str, trio.CancelScope] = {}

    async def take_over(self) -> None:
        """Carry on what an earlier process left, and note each task that this one resumes from now on."""
        kernel = await self._host.kernel()
        kernel._while_resuming = self._resuming
        enabled = {one.name for one in await schedules_of(kernel) if one.enabled}
        for id, begun in self.notebook.pages.begun.items():
            if begun.task and begun.job not in enabled:
                self._host.log(f"{begun.job}: no longer scheduled, so session {begun.session} is not carried on")
                self.notebook.write(begun={id: None})
            else:
                self.notebook.write(begun={id: begun.model_copy(update={"restarts": begun.restarts + 1})})
                self.start(id)

    def start(self, id: str) -> None:
        """For an entry of the notebook."""
        begun = self.notebook.pages.begun[id]
        self.running[begun.job] += 1
        self._scopes[id] = scope = trio.CancelScope()

        async def finish() -> None:
            try:
                with scope:
                    await self._finish(id, begun)
            finally:
                del self._scopes[id]

        self._host.start_soon(f"session {begun.session}", finish)

    def resumed(self, session: str | None) -> list[str]:
        """The entries under which that task is going on after an answer."""
        return [id for id, one in self.notebook.pages.begun.items() if one.session == session and not one.task]

    def abandon(self, session: str | None) -> None:
        """The person has stopped a task that was going on after an answer, so no restart may take it up."""
        for id in self.resumed(session):
            self.notebook.write(begun={id: None})
            if id in self._scopes:
                self._scopes[id].cancel()

    @contextlib.asynccontextmanager
    async def _resuming(self, ask: Ask) -> AsyncIterator[None]:
        assert ask.task is not None
        kernel, id = await self._host.kernel(), new_id()
        begun = Begun(
            session=ask.task,
            job=ask.job,
            deliver=ask.deliver or "dashboard",
            after=max([entry.row.seq async for entry in kernel.ledger(last=1)], default=0),
            delegated=None if ask.session == ask.task else (ask.session, ask.id),
        )
        self.notebook.write(begun={id: begun})
        async with self._struck_out_after(kernel, id):
            yield

    @contextlib.asynccontextmanager
    async def _struck_out_after(self, kernel: Kernel, id: str) -> AsyncIterator[None]:
        """Work that is cancelled, or whose kernel has died, stays noted."""
        try:
            yield
        except LockgateError:
            await kernel.overview()
            self.notebook.write(begun={id: None})
            raise
        self.notebook.write(begun={id: None})

    async def _finish(self, id: str, begun: Begun) -> None:
        kernel, name = await self._host.kernel(), begun.job or "a task"
        async with self._struck_out_after(kernel, id):
            try:
                async with self._limit:
                    session, outcome = await _bring_to_an_end(kernel, begun)
            finally:
                self.running[begun.job] -= 1
            if outcome is not None:
                self._host.log(f"{name}: {outcome.status}, in session {begun.session}")
                await kernel.held()  # Looking drops the calls that this run has replaced.
            if outcome is not None and begun.deliver == "mail":
                await self._mail(kernel, session, name, outcome, resumed=not begun.task)

    async def _mail(self, kernel: Kernel, session: Session, name: str, outcome: Outcome, *, resumed: bool) -> None:
        """The reason may name what the session read, so it is left to the ledger."""
        try:
            await (await delivery_for(kernel, name)).send(session, outcome, resumed=resumed, pauses=MAIL_PAUSES)
        except LockgateError:
            raise LockgateError(f"its report was not mailed; `lockgate ledger show {session.id}` says why") from None


async def _bring_to_an_end(kernel: Kernel, begun: Begun) -> tuple[Session, Outcome | None]:
    """Gives no outcome if there is none left to deliver."""
    # The last process's kernel may still be stopping it.
    while (info := (await kernel.sessions(session=begun.session))[0]).status == "running":
        await trio.sleep(SECONDS_BETWEEN_LOOKS)
    session = Session(kernel._connection, SessionOpened(session=info.session, label=info.label), None, None)
    progress = await progress_of(kernel, begun)
    if progress.report is not None:
        return session, None if progress.mailed else progress.report.outcome
    if progress.started and info.status != "interrupted":
        return session, None  # Something else has taken the session up.
    return session, await _run(kernel, session, begun, progress)


async def _run(kernel: Kernel, session: Session, begun: Begun, progress: Progress) -> Outcome | None:
    run = commands.Run(session=session.id, task="" if progress.called else begun.task, deliver=begun.deliver)
    if begun.fault is not None:
        return await give_up(session, run, begun.fault)
    if begun.restarts > MAX_RESTARTS:
        return await give_up(session, run, f"the run was cut short {begun.restarts} times, and is not carried on again")
    if not begun.task and not progress.started:
        news = _RESULT_LOST if begun.delegated and await _was_answered(kernel, *begun.delegated) else ""
        run = run.model_copy(update={"only_for_news": True, "news": news})
    return await run_or_report(session, run)


async def _was_answered(kernel: Kernel, session: str, call: str) -> bool:
    return call in [entry.row.facts.get("held") async for entry in kernel.ledger(session, kind="answer")]
