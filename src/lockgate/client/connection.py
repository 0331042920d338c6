"""The control channel: starts the kernel as a child, and gives each command a socket of its own.

Nothing runs in the background here, so cancelling a caller cancels its command and nothing else.
"""

import contextlib
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import ParamSpec, TypeVar

import anyio
from pydantic import ValidationError

from lockgate import launch
from lockgate.capabilities.commands import Command
from lockgate.capabilities.control import ForReader, Reported, Trial, Try
from lockgate.capabilities.events import EVENTS, Error, Event, Finished, Notice, Recovered, SetAside
from lockgate.capabilities.frames import PIECE, FrameDecoder, ProtocolError, encode
from lockgate.capabilities.policy import Table
from lockgate.capabilities.values import Value, first_fault

SECONDS_TO_STOP = 10
SECONDS_BETWEEN_TRIES = 0.25
SECONDS_FOR_A_CALL = 10
"""How long to wait for a session that another process is using for something short."""
_NOT_TEXT = "an argument holds bytes that are not valid UTF-8"

Fields = ParamSpec("Fields")
Built = TypeVar("Built")
Decoded = TypeVar("Decoded", bound=Value)
OnRecovered = Callable[[Notice | SetAside], object]


class LockgateError(Exception):
    """Something failed. The message is one line for the person."""

    busy = False
    """The session was in use, and nothing was done."""


class UsageError(LockgateError):
    """The policy, a grant or an argument is wrong."""


def build(message: Callable[Fields, Built], *args: Fields.args, **fields: Fields.kwargs) -> Built:
    """Make a message from a caller's arguments."""
    try:
        return message(*args, **fields)
    except ValidationError as error:
        raise UsageError(first_fault(error)) from None


async def when_free(attempt: Callable[[], Awaitable[Built]], seconds: float = SECONDS_FOR_A_CALL) -> Built:
    """A command that finds its session busy has done nothing, so it can be given again."""
    deadline = anyio.current_time() + seconds
    while True:
        try:
            return await attempt()
        except LockgateError as error:
            if not error.busy or anyio.current_time() > deadline:
                raise
        await anyio.sleep(SECONDS_BETWEEN_TRIES)


def for_reader(command: Value, *, recover: bool = False, sign: bool = False) -> ForReader:
    try:
        return ForReader(command=command.model_dump_json(), recover=recover, sign=sign)
    except ValueError:
        raise UsageError(_NOT_TEXT) from None


def decoded(part: str, wanted: type[Decoded]) -> Decoded:
    """A part of a `Reported` is a worker's word, and may be anything."""
    try:
        return wanted.model_validate_json(part)
    except ValidationError as error:
        raise LockgateError(f"a worker's report cannot be read: {first_fault(error)!a}") from None


def first_part(report: Reported) -> str:
    if not report.parts:
        raise LockgateError("a worker's report is empty")
    return report.parts[0]


class Exchange:
    """One command and its events."""

    def __init__(self, connection: socket.socket, meanwhile: Callable[[], None], on_recovered: OnRecovered) -> None:
        self._socket = connection
        self._meanwhile = meanwhile
        self._on_recovered = on_recovered
        self._decoder = FrameDecoder()

    async def send(self, command: Command) -> None:
        try:
            data = memoryview(encode(command))
        except ProtocolError as error:
            raise UsageError(str(error)) from None
        except ValueError:
            raise UsageError(_NOT_TEXT) from None
        while data:
            try:
                data = data[self._socket.send(data) :]
            except BlockingIOError:
                await anyio.wait_writable(self._socket)
            except OSError:
                return  # The kernel has ended this command, and `receive` will say how.
        self._meanwhile()

    def interrupt(self) -> None:
        """Have the kernel stop the command, and go on reading how it ended."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    async def receive(self) -> Event | None:
        """The next event, or None once the command has finished."""
        while isinstance(event := await self._next_event(), Recovered):
            self._on_recovered(event.found)
        if isinstance(event, Error):
            error = (UsageError if event.usage else LockgateError)(event.reason)
            error.busy = event.busy
            raise error
        return None if isinstance(event, Finished) else event

    async def _next_event(self) -> Event:
        while (body := self._decoder.take()) is None:
            await anyio.wait_readable(self._socket)
            try:
                data = self._socket.recv(PIECE)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            if not data:
                raise LockgateError("the kernel stopped unexpectedly")
            self._decoder.feed(data)
        return EVENTS.decode(body)


class Connection:
    def __init__(self, on_recovered: OnRecovered | None = None) -> None:
        if sys.platform != "linux":
            _refuse_host()
        self._kernel = launch.take()
        self._next: socket.socket | None = None
        self._on_recovered = on_recovered
        self.recovered: list[Notice | SetAside] = []

    @contextlib.contextmanager
    def exchange(self, streams: Sequence[int] = ()) -> Iterator[Exchange]:
        """`streams` go to the kernel with the command's socket."""
        ours, self._next = (None, self._next) if streams else (self._next, None)
        with ours or self._open(streams) as connection:
            yield Exchange(connection, self._open_next, self._note_recovered)

    async def collect(self, command: Command, wanted: type[Built]) -> list[Built]:
        """Run a command to its end, and return its events of one type."""
        found = []
        with self.exchange() as exchange:
            await exchange.send(command)
            while (event := await exchange.receive()) is not None:
                if isinstance(event, wanted):
                    found.append(event)
        return found

    async def one(self, command: Command, wanted: type[Built]) -> Built:
        """Run a command that is answered by one event. A worker that has gone wrong may end it with none."""
        if not (found := await self.collect(command, wanted)):
            raise LockgateError("the command ended with no answer")
        return found[0]

    async def attempt(self, what: Trial, about: str = "", order: str = "", draft: str | None = None) -> str:
        """Have the kernel try one thing. Raises `LockgateError` if that fails."""
        return first_part(await self.one(build(Try, what=what, about=about, order=order, draft=draft), Reported))

    async def table(self, draft: str | None = None) -> Table:
        """The compiled policy, which names secrets and holds none."""
        return Table.model_validate_json(await self.attempt("policy", draft=draft))

    async def close(self) -> None:
        """The kernel stops when its control channel closes, after ending its workers and signing the ledger."""
        if self._next is not None:
            self._next.close()
            self._next = None
        with self._kernel.control as control, contextlib.suppress(OSError):
            control.shutdown(socket.SHUT_RDWR)
        with anyio.move_on_after(SECONDS_TO_STOP, shield=True):
            while self._kernel.process.poll() is None:
                await anyio.sleep(0.005)
        self._kernel.kill()

    def _note_recovered(self, found: Notice | SetAside) -> None:
        self.recovered.append(found)
        if self._on_recovered is not None:
            self._on_recovered(found)

    def _open(self, streams: Sequence[int] = ()) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                socket.send_fds(self._kernel.control, [b"\0"], [theirs.fileno(), *streams])
            except OSError:
                ours.close()
                raise LockgateError("the kernel has stopped") from None
        ours.setblocking(False)
        return ours

    def _open_next(self) -> None:
        """While the kernel works on one command, so that the next need not wait for its socket."""
        with contextlib.suppress(LockgateError, OSError):
            self._next = self._next or self._open()


def _refuse_host() -> None:
    from lockgate.sandbox import Unconfinable, check_host

    try:
        check_host()
    except Unconfinable as error:
        raise LockgateError(str(error)) from None
