"""A client's calls, which outlive their requests while they wait for the person.

A call that asks goes on waiting in the kernel after the client has been told that it is held. An answer from any
front end reaches it there. Its result is kept for the client's next identical request, and handed over once.
"""

import contextlib
import json
from collections.abc import AsyncIterator
from weakref import WeakValueDictionary

import trio

from lockgate.capabilities.commands import Answer
from lockgate.capabilities.events import Decision, Event, Rose, SetAside, Withdrawn
from lockgate.capabilities.manifest import JsonObject
from lockgate.client import Ask, Kernel, LockgateError, Result, Session
from lockgate.client.session import OnEvent

MAX_KEPT = 32
"""Calls that wait for an answer, and results that wait for their client."""


class Call:
    def __init__(self, session: Session, on_set_aside: OnEvent, *, may_wait: bool) -> None:
        self.ask: Ask | None = None
        """The question that it is waiting on."""
        self.asked: Ask | None = None
        """The latest, whether or not it has been answered."""
        self.decision: Decision | None = None
        """The gate's latest."""
        self.started = False
        """It has been answered or let through, so it may have had an effect."""
        self.ending: Result | LockgateError | None = None
        self.changed = trio.Event()
        """Set, and replaced, whenever `ask` or `ending` changes."""
        self._shared = session
        self._session = session.with_callbacks(self._on_ask if may_wait else None, self._on_event)
        self._on_set_aside = on_set_aside
        self._interrupted = False
        self._answers, self._answered = trio.open_memory_channel[Answer](1)

    async def perform(self, tool: str, arguments: JsonObject) -> None:
        try:
            if self._interrupted:
                raise LockgateError("the call was interrupted")
            self.ending = await self._session.call(tool, **arguments)
        except LockgateError as error:
            self.ending = error
        self._now_asks(None)

    def answer(self, answer: Answer) -> None:
        """Ignored unless it is for the question that is open."""
        if self.ask is not None and self.ask.id == answer.id:
            self._answers.send_nowait(answer)
            self.started = True
            self._now_asks(None)

    def interrupt(self) -> None:
        self._interrupted = True
        self._session.interrupt()

    async def _on_ask(self, ask: Ask) -> Answer:
        self.asked = ask
        self._answers, self._answered = trio.open_memory_channel[Answer](1)
        self._now_asks(ask)
        return await self._answered.receive()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Decision):
            self.decision = event
        if isinstance(event, Rose | Result):
            self._shared.label = event.label
        if isinstance(event, SetAside):
            self._on_set_aside(event)
        elif isinstance(event, Withdrawn) or (isinstance(event, Decision) and event.verdict == "allow"):
            self.started = True
            self._now_asks(None)

    def _now_asks(self, ask: Ask | None) -> None:
        self.ask = ask
        self.changed.set()
        self.changed = trio.Event()


class Calls:
    def __init__(self, kernel: Kernel, session: Session, nursery: trio.Nursery, on_set_aside: OnEvent) -> None:
        self._kernel, self._session, self._nursery, self._on_set_aside = kernel, session, nursery, on_set_aside
        self._kept: dict[str, Call] = {}
        self._turns = WeakValueDictionary[str, trio.StrictFIFOLock]()

    @contextlib.asynccontextmanager
    async def attend(self, tool: str, arguments: JsonObject) -> AsyncIterator[Call]:
        """The call that a request stands for: an identical one that was kept, or else a new one.

        Identical requests take turns, so that no two share a call. A call that has ended when the block does counts
        as handed over. Cancelling the block stops one that is running.
        """
        key = json.dumps([tool, arguments], sort_keys=True)
        async with self._turns.setdefault(key, trio.StrictFIFOLock()):
            call = await self._earlier(key, tool, arguments) or self._begin(key, tool, arguments)
            try:
                yield call
            except BaseException:
                if call.ask is None and not (call.asked and call.ending):
                    call.interrupt()
                    self._kept.pop(key, None)
                raise
            if call.ending is not None:
                self._kept.pop(key, None)

    async def _earlier(self, key: str, tool: str, arguments: JsonObject) -> Call | None:
        """One that still waits gives way if a standing answer or an edit of the policy has since settled it."""
        call = self._kept.get(key)
        if call is None or call.started or call.ending is not None:
            return call
        try:
            asks = (await self._kernel.what_if(tool, arguments, session=self._session.id)).decision.verdict == "ask"
        except LockgateError:
            asks = True
        if asks or call.started:
            return call
        call.interrupt()
        with trio.CancelScope(shield=True):
            while call.ending is None:
                await call.changed.wait()
        return call if call.started else None

    def _begin(self, key: str, tool: str, arguments: JsonObject) -> Call:
        self._kept.pop(key, None)
        uncollected = [name for name, one in self._kept.items() if one.ending is not None]
        if len(self._kept) >= MAX_KEPT and uncollected:
            del self._kept[uncollected[0]]
        may_wait = sum(one.asked is not None for one in self._kept.values()) < MAX_KEPT
        call = self._kept[key] = Call(self._session, self._on_set_aside, may_wait=may_wait)
        self._nursery.start_soon(call.perform, tool, arguments)
        return call
