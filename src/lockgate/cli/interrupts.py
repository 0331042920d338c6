"""Ctrl-C, SIGTERM and SIGHUP stop a command in good order.

The first signal interrupts the session, if there is one yet, and lets it report how it ended. Before
that, or on a second signal, the command is cancelled, which stops the kernel and its workers. In a
conversation on a terminal, Ctrl-C only ever interrupts the session, however often it is pressed.
"""

import signal
from collections.abc import AsyncIterator, Awaitable, Callable

import trio

from lockgate.capabilities.failures import gravest
from lockgate.cli import INTERRUPTED
from lockgate.client import LockgateError, Session


class Interrupts:
    def __init__(self) -> None:
        self.session: Session | None = None
        self.conversing = False
        self.leaving = False
        """A signal has asked the command to end."""
        self.status = INTERRUPTED
        """The exit status of an interrupted command: as in a shell, 128 and the signal's number."""

    def run(self, command: Callable[[], Awaitable[int]]) -> int:
        """Run a command under trio, and return its exit status."""
        try:
            return trio.run(self._supervise, command)
        except BaseExceptionGroup as group:
            raise gravest(group, LockgateError) from None

    def stop_turn(self) -> None:
        if self.session is not None:
            self.session.interrupt()

    async def _supervise(self, command: Callable[[], Awaitable[int]]) -> int:
        status = None
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        wanted = [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]
        with trio.open_signal_receiver(*wanted) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._watch, signals, nursery.cancel_scope)
                status = await command()
                nursery.cancel_scope.cancel()
        return self.status if status is None else status

    async def _watch(self, signals: AsyncIterator[int], everything: trio.CancelScope) -> None:
        async for number in signals:
            if self.conversing and number == signal.SIGINT:
                self.stop_turn()
                continue
            self.status, self.leaving = 128 + number, True
            if self.session is None:
                everything.cancel()
            else:
                self.session.interrupt()
                self.session = None
