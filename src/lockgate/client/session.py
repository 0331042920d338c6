"""One session, as a front end sees it."""

import copy
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar, get_args

import anyio
from pydantic import JsonValue

from lockgate.capabilities import commands, events
from lockgate.capabilities.commands import Choice
from lockgate.capabilities.events import Ask, Event, Offer, Outcome, Result, Rose, SessionInfo, SessionOpened, Withdrawn
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.grants import DEFAULTS
from lockgate.capabilities.labels import Label
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.suggestions import suggestion
from lockgate.client.connection import Connection, Exchange, LockgateError, UsageError, build, for_reader, when_free
from lockgate.client.opening import stored_grants

Reply = Choice | tuple[Choice, float] | bool | commands.Answer | None
"""A choice; ("timed", seconds); True for "once"; False or None for "no"."""
OnAsk = Callable[[Ask], Reply | Awaitable[Reply]]
OnEvent = Callable[[Event], object]

Ending = TypeVar("Ending", Result, Outcome)


async def run_or_report(session: "Session", command: commands.Run) -> Outcome | None:
    """For a run that nobody watches. It waits for its session, and one that cannot begin is recorded as failed.

    None if it was only for news, and the agent had been told all that there is.
    """
    try:
        patience = (await session._connection.table()).limits.seconds
        last = await when_free(lambda: session._last_event(command), patience)
    except LockgateError as error:
        return await give_up(session, command, str(error))
    return last if isinstance(last, Outcome) else None


async def give_up(session: "Session", run: commands.Run, reason: str) -> Outcome:
    command = commands.GiveUp(session=session.id, task=run.task, reason=reason, deliver=run.deliver or "dashboard")
    return await session._follow(command, Outcome)


class Session:
    def __init__(
        self,
        connection: Connection,
        opened: SessionOpened,
        on_ask: OnAsk | None,
        on_event: OnEvent | None,
        output: bool = False,
    ) -> None:
        self.id: str = opened.session
        self.label: Label = opened.label
        """The label as this object last saw it."""
        self._connection = connection
        self._on_ask = on_ask
        self._on_event = on_event
        self._output = output
        self._exchanges: set[Exchange] = set()

    async def call(self, tool: str, /, **arguments: JsonValue) -> Result:
        """Put one call through the gate, as the model would. Its arguments vouch for nothing."""
        call = build(ToolCall, tool=tool, arguments=arguments)
        command = commands.Call(session=self.id, call=call, attended=self._on_ask is not None, output=self._output)
        return await self._follow(command, Result)

    async def run(
        self,
        task: str = "",
        *,
        attachment: str | bytes | None = None,
        own_words: str | None = None,
        deliver: events.Deliver | None = None,
    ) -> Outcome:
        """Give the agent the person's own words. An empty task carries on an interrupted run.

        If part of the task was pasted, `own_words` is the task without that part. With `deliver`, the ledger keeps a
        report of how the run ended, and a continuation of the task goes the same way.
        """
        attended = self._on_ask is not None
        text, document = (None, attachment) if isinstance(attachment, bytes) else (attachment, None)
        command = build(
            commands.Run,
            session=self.id,
            task=task,
            attachment=text,
            document=document,
            attended=attended,
            own_words=own_words,
            deliver=deliver,
        )
        return await self._follow(command, Outcome)

    async def compact(self) -> Outcome:
        """Replace the conversation with a summary of it. The label stays as it is."""
        command = commands.Run(session=self.id, task="", compact=True, attended=self._on_ask is not None)
        return await self._follow(command, Outcome)

    async def grant(self, *grants: str) -> None:
        """Add to what the session may reach, within the policy. It keeps all that it had."""
        info = await self.info()
        had = (DEFAULTS,) if info.grants is None else info.grants
        whole = tuple(dict.fromkeys((*had, *await stored_grants(self._connection, grants, info.folder))))
        await self._reopen(build(commands.OpenSession, folder=None, resume=self.id, grants=whole))

    async def routes(self) -> dict[str, tuple[str, bool]]:
        """The model of each of the policy's routes, in order, and whether it is cleared for the session's label."""
        table, level = await self._connection.table(), (await self.info()).label.level
        return {one.name: (one.model, not table.levels.above(level, one.clearance)) for one in table.routes}

    async def choose_route(self, name: str | None) -> None:
        """Use this route for as long as it is cleared for the session's label. None leaves it to the policy's order."""
        routes = await self.routes()
        if name is not None and name not in routes:
            raise UsageError(f"the policy has no model route {name!r}{suggestion(name, list(routes))}")
        if name is not None and not routes[name][1]:
            raise UsageError(f"the session is {self.label.level}, and the route {name} is not cleared for that")
        await self._reopen(build(commands.OpenSession, folder=None, resume=self.id, route=name or ""))

    async def info(self) -> SessionInfo:
        """As it is stored now. A held call that was approved somewhere else may have raised its label."""
        command = for_reader(commands.ListSessions(limit=1, session=self.id))
        info = await self._connection.one(command, SessionInfo)
        self.label = info.label
        return info

    async def history(self, last: int = 3) -> list[events.Exchange]:
        """The latest turns, oldest first."""
        command = for_reader(build(commands.ListExchanges, session=self.id, last=last))
        return await self._connection.collect(command, events.Exchange)

    async def tools(self) -> list[Offer]:
        """The tools that this session's grants can serve."""
        return await self._connection.collect(commands.ListTools(session=self.id), Offer)

    def with_callbacks(self, on_ask: OnAsk | None, on_event: OnEvent | None) -> "Session":
        """The same session, for a call whose prompts, events and interruption must be told apart from others'."""
        other = copy.copy(self)
        other._on_ask, other._on_event, other._exchanges = on_ask, on_event, set()
        return other

    def interrupt(self) -> None:
        """Stop what is under way. A run returns with the status "interrupted", and can be carried on."""
        for exchange in self._exchanges:
            exchange.interrupt()

    async def _reopen(self, command: commands.OpenSession) -> None:
        await self._connection.collect(command, SessionOpened)

    async def _follow(self, command: commands.Command, ending: type[Ending]) -> Ending:
        if not isinstance(last := await self._last_event(command), ending):
            raise LockgateError("the call was interrupted")
        return last

    async def _last_event(self, command: commands.Command) -> Event | None:
        with self._connection.exchange() as exchange:
            self._exchanges.add(exchange)
            try:
                await exchange.send(command)
                return await self._relay(exchange)
            finally:
                self._exchanges.discard(exchange)

    async def _relay(self, exchange: Exchange) -> Event | None:
        """Pass events to the callbacks, and return the last."""
        last = None
        event = await exchange.receive()
        while event is not None:
            last = event
            if isinstance(event, Rose | Result | Outcome):
                self.label = event.label
            if self._on_event is not None:
                await _settled(self._on_event(event))
            event = await (self._prompt(exchange, event) if isinstance(event, Ask) else exchange.receive())
        return last

    async def _prompt(self, exchange: Exchange, ask: Ask) -> Event | None:
        """Answer a prompt, unless the kernel speaks first: it is silent until the prompt is settled."""

        async def answer() -> None:
            assert self._on_ask is not None
            await exchange.send(answer_to(ask, await _settled(self._on_ask(ask))))

        event: Event | None = Withdrawn(id=ask.id)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(answer)
                event = await exchange.receive()
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            raise gravest(group, LockgateError) from None
        return event


async def _settled(value: object) -> object:
    return await value if inspect.isawaitable(value) else value


def answer_to(ask: Ask, reply: object) -> commands.Answer:
    match reply:
        case commands.Answer(id=ask.id):
            return reply
        case True:
            return commands.Answer(id=ask.id, choice="once")
        case False | None:
            return commands.Answer(id=ask.id, choice="no")
        case ("timed", int() | float() as seconds) if "timed" in ask.choices:
            return build(commands.Answer, id=ask.id, choice="timed", seconds=seconds)
    for choice in get_args(Choice):
        if reply == choice and choice in ask.choices:
            return commands.Answer(id=ask.id, choice=choice)
    raise UsageError(f"on_ask returned {reply!r}; this prompt takes one of {', '.join(ask.choices)}")
