"""Follows a guest from its start to its end, and then says what was refused.

While it runs the screen is the guest's, and it could draw a prompt of its own. So no question is answered there.
"""

import contextlib
import signal
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

import trio

from lockgate.capabilities import commands
from lockgate.capabilities.events import Ask, Decision, Event, Exited, Outcome, Withdrawn
from lockgate.cli.exec.streams import Streams
from lockgate.cli.options import Places
from lockgate.cli.progress import show_stopped
from lockgate.cli.prompt import terminal_prompt
from lockgate.cli.screen import Aside, complain
from lockgate.cli.text import MARK, line
from lockgate.cli.waiting import WAITING
from lockgate.client import Kernel, LockgateError
from lockgate.client.connection import Exchange
from lockgate.client.guest import guest_exchange
from lockgate.client.session import answer_to
from lockgate.wording import action_words, usage_words

NOT_RUN = 125
REMIND_SECONDS = 1


@dataclass
class Hosting:
    kernel: Kernel
    places: Places
    streams: Streams
    patience: float
    unasked: Sequence[str]
    _begun: bool = False
    _signal: int | None = None
    _exited: Exited | None = None
    _outcome: Outcome | None = None
    _waiting: dict[str, trio.CancelScope] = field(default_factory=dict)

    async def run(self, order: commands.Exec) -> int:
        """The exit status."""
        wanted = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGWINCH)
        with (
            guest_exchange(self.kernel, self.streams.for_guest) as exchange,
            trio.open_signal_receiver(*wanted) as signals,
        ):
            self.streams.let_go()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._watch, signals, exchange)
                await exchange.send(order)
                while (event := await exchange.receive()) is not None:
                    self._take(event, exchange, nursery)
                nursery.cancel_scope.cancel()
        self.streams.end()
        return self._report()

    def _take(self, event: Event, exchange: Exchange, nursery: trio.Nursery) -> None:
        if isinstance(event, Decision) and event.verdict == "allow" and not self._begun:
            self._begun = True
            WAITING.show(None)
            self.streams.begin()
        elif isinstance(event, Ask):
            self._waiting[event.id] = trio.CancelScope()
            nursery.start_soon(self._attend, event, exchange, self._waiting[event.id])
        elif isinstance(event, Withdrawn):
            self._waiting.pop(event.id, trio.CancelScope()).cancel()
        elif isinstance(event, Exited):
            self._exited = event
        elif isinstance(event, Outcome):
            self._outcome = event

    async def _attend(self, ask: Ask, exchange: Exchange, unless_answered: trio.CancelScope) -> None:
        with unless_answered, terminal_prompt(Aside(), wanted=not self._begun) as prompt:
            if prompt is not None:
                await exchange.send(answer_to(ask, await prompt(ask)))
                return
            if not (ask.tool == "exec" and ask.destinations and ask.destinations[0] in self.unasked):
                await self._remind(ask)
            with contextlib.suppress(LockgateError):  # it has just been answered elsewhere
                await self.kernel.answer(ask.id, "no")

    async def _remind(self, ask: Ask) -> None:
        """Until it is answered, or has waited long enough. The guest may draw over the words."""
        command = self.places.command("approvals", "show", ask.id)
        words = f"{MARK} " + line(f"Lockgate is waiting for you: see `{command}` about this: {action_words(ask)}")
        self.streams.announce(words)
        try:
            with trio.move_on_after(self.patience):
                while True:
                    await trio.sleep(REMIND_SECONDS)
                    self.streams.announce(words, again=True)
        finally:
            self.streams.announce("", again=True)

    async def _watch(self, signals: AsyncIterator[int], exchange: Exchange) -> None:
        """A first Ctrl-C is the guest's."""
        passed_on = False
        async for number in signals:
            if number == signal.SIGWINCH:
                self.streams.resize()
            elif number == signal.SIGINT and not passed_on and self.streams.interrupt():
                passed_on = True
            else:
                self._signal = number
                exchange.interrupt()

    def _report(self) -> int:
        screen, outcome, exited = Aside(), self._outcome, self._exited
        if outcome is not None:
            notes = filter(None, (outcome.answer or "").splitlines())
            for note in notes if exited else ():
                screen.entry("refused", note, "yellow")
            if exited is None and outcome.answer:
                complain(outcome.answer.removeprefix("Error: "))
            show_stopped(screen, outcome, self.places)
            if screen.terminal:
                screen.entry(
                    "session", f"{outcome.session} {outcome.status}: {usage_words(outcome.usage)}", body="quiet"
                )
        if exited is None:
            return NOT_RUN if self._signal is None else 128 + self._signal
        if exited.stopped is not None:
            complain(
                f"the agent {exited.stopped}"
                if exited.stopped.startswith("was ")
                else f"the agent was stopped: it {exited.stopped}"
            )
            return NOT_RUN
        return exited.status if exited.status >= 0 else 128 - exited.status
