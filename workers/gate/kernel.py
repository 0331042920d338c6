"""The kernel, as one command reaches it: its requests, its blobs and its front end."""

import math

import trio

from lockgate.capabilities.commands import Answer
from lockgate.capabilities.events import Ask, Decision, Event, Result, Rose
from lockgate.capabilities.failures import Failure, Refuse
from lockgate.capabilities.frames import ProtocolError
from lockgate.capabilities.gating import AwaitAnswer, Emit, Start
from lockgate.capabilities.relayed import RELAYED
from lockgate.capabilities.requests import Failed
from lockgate.capabilities.stored.classifications import Classifications
from lockgate.capabilities.stored.exchanges import Exchanges
from lockgate.capabilities.stored.held import HeldCalls
from lockgate.capabilities.stored.pins import Pins
from lockgate.capabilities.stored.standing import StandingAnswers
from lockgate.capabilities.values import Value
from lockgate.workers.blobs import RemoteBlobs
from lockgate.workers.channel import Channel, Expected
from lockgate.workers.gate.link import Link, Serve
from lockgate.workers.gate.settled import SettledCalls

SECONDS_FOR_LAST_WORDS = 5
SHORT_EVENT = 4_096
_EMIT = Emit().model_dump_json().encode()


class Kernel(Channel):
    def __init__(self, link: Link, connection: Channel, within: int) -> None:
        super().__init__(connection.connection)
        self.link, self.within = link, within
        blobs = RemoteBlobs(self)
        self.held, self.standing = HeldCalls(blobs), StandingAnswers(blobs)
        self.classifications, self.pins = Classifications(blobs), Pins(blobs)
        self.exchanges, self.settled = Exchanges(blobs), SettledCalls(blobs)

    def ask(self, request: Value, expected: type[Expected]) -> Expected:
        """Nothing else in the gate runs meanwhile."""
        return expected.model_validate_json(self.ask_now(request))

    def ask_now(self, request: Value) -> bytes:
        return self.link.ask_now(self.within, request.model_dump_json().encode())

    async def wait_for(self, request: Value, serve: Serve | None = None) -> bytes:
        """`serve` answers what the kernel asks meanwhile."""
        return await self.link.ask(self.within, request.model_dump_json().encode(), serve=serve)

    async def start(
        self, request: Start, order: Value, wanted: type[Expected], serve: Serve | None = None
    ) -> Expected | Failed:
        """The report of a worker that is lent no handle."""
        message, body = request.model_dump_json().encode(), order.model_dump_json().encode()
        return report_in(await self.link.ask(self.within, message, body, serve), wanted)

    async def start_within(
        self, seconds: int, request: Start, order: Value, wanted: type[Expected], who: str = "it"
    ) -> Expected | Failed:
        """As `start`, for a worker whose delay or refusal only means that there is no answer."""
        try:
            with trio.move_on_after(seconds):
                return await self.start(request, order, wanted)
        except (Failure, Refuse) as error:
            return Failed(reason=str(error)[:1_000])
        return Failed(reason=f"{who} took longer than {seconds} s")

    def within_another(self, request: int) -> "Kernel":
        return Kernel(self.link, self, request)


def report_in(body: bytes, wanted: type[Expected]) -> Expected | Failed:
    try:
        report = RELAYED.decode(body)
    except ProtocolError as error:
        return Failed(reason=f"the worker broke the protocol: {error}")
    if isinstance(report, wanted | Failed):
        return report
    return Failed(reason=f"the worker broke the protocol: {report.kind} is not part of its job")


class Front:
    def __init__(self, kernel: Kernel, timer: trio.CancelScope | None = None) -> None:
        self.timer = timer or trio.CancelScope()
        """A run's time budget, which stands still while the person thinks."""
        self._kernel = kernel

    async def emit(self, event: Event) -> None:
        """A call does not wait for its short events. The others wait, so that few pile up behind a slow reader."""
        link, within, body = self._kernel.link, self._kernel.within, event.model_dump_json().encode()
        if isinstance(event, Decision | Result | Rose) and len(body) <= SHORT_EVENT:
            link.show(within, body)
        else:
            await link.ask(within, _EMIT, body)

    async def emit_last(self, event: Event) -> None:
        """Say how a command ended, even if it was cancelled."""
        with trio.move_on_after(SECONDS_FOR_LAST_WORDS, shield=True):
            await self.emit(event)

    async def prompt(self, ask: Ask) -> Answer:
        left, self.timer.deadline = self.timer.deadline - trio.current_time(), math.inf
        try:
            await self.emit(ask)
            return Answer.model_validate_json(await self._kernel.wait_for(AwaitAnswer(id=ask.id)))
        finally:
            self.timer.deadline = trio.current_time() + left
