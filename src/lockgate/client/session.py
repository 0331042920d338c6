"""One session, as a front end sees it."""

import copy
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar, get_args

import anyio
from pydantic import JsonValue

from lockgate.capabilities import commands
from lockgate.capabilities.commands import Choice
from lockgate.capabilities.events import Ask, Event, Offer, Outcome, Result, Rose, SessionOpened, Withdrawn
from lockgate.capabilities.failures import gravest
from lockgate.capabilities.labels import Label
from lockgate.capabilities.relayed import ToolCall
from lockgate.client.connection import Connection, Exchange, LockgateError, UsageError, build

Reply = Choice | tuple[Choice, float] | bool | commands.Answer | None
"""A choice; ("timed", seconds); True for "once"; False or None for "no"."""
OnAsk = Callable[[Ask], Reply | Awaitable[Reply]]
OnEvent = Callable[[Event], object]

Ending = TypeVar("Ending", Result, Outcome)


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

    async def run(self, task: str = "", *, attachment: str | bytes | None = None) -> Outcome:
        """Give the agent the person's own words. An empty task carries on an interrupted run."""
        attended = self._on_ask is not None
        text, document = (None, attachment) if isinstance(attachment, bytes) else (attachment, None)
        command = build(commands.Run, session=self.id, task=task, attachment=text, document=document, attended=attended)
        return await self._follow(command, Outcome)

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

    async def _follow(self, command: commands.Command, ending: type[Ending]) -> Ending:
        with self._connection.exchange() as exchange:
            self._exchanges.add(exchange)
            try:
                await exchange.send(command)
                last = await self._relay(exchange)
            finally:
                self._exchanges.discard(exchange)
        if not isinstance(last, ending):
            raise LockgateError("the call was interrupted")
        return last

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
            await exchange.send(_answer(ask, await _settled(self._on_ask(ask))))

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


def _answer(ask: Ask, reply: object) -> commands.Answer:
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
