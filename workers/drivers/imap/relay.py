"""An IMAP client whose connection is the kernel's relay, already logged in.

Every use selects its folder afresh, so nothing carries over from the connection's last driver. Nothing here or in
its callers sends CLOSE, or an EXPUNGE that names no UIDs.
"""

import contextlib
import imaplib
import re
from collections.abc import Iterator
from typing import Any

from imapclient import IMAPClient

from lockgate.capabilities.fields import CHUNK, MASK
from lockgate.capabilities.mailboxes import BLANK, LogIn, Release, SignIds
from lockgate.capabilities.relay import Receive, Send
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.values import Value
from lockgate.workers.channel import Channel, Refusal

MESSAGES: tuple[type[Value], ...] = (Send, Receive, LogIn, Release, SignIds)
"""Those that every IMAP driver sends."""
_LONGEST_LINE = 1_000_000
_BLANK = re.compile(BLANK + b"_*" + BLANK)


class _Relayed(imaplib.IMAP4):
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._unread, self._unsent = bytearray(b"* PREAUTH\r\n"), bytearray()
        super().__init__()

    def open(self, host: str = "", port: int = 0, timeout: float | None = None) -> None:
        """The kernel has."""

    def shutdown(self) -> None:
        """The kernel will."""

    def send(self, data: Any) -> None:
        """Held until an answer is wanted, since the library writes a command in several pieces."""
        self._unsent += data

    def read(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._receive()
        data = bytes(memoryview(self._unread)[:size])
        del self._unread[:size]
        return data

    def readline(self) -> bytes:
        while (end := self._unread.find(b"\n")) < 0:
            if len(self._unread) > _LONGEST_LINE:
                raise self.abort("a line is too long")
            self._receive()
        return self.read(end + 1)

    def _receive(self) -> None:
        unsent, self._unsent = self._unsent, bytearray()
        for start in range(0, len(unsent), CHUNK):
            self._channel.ask(Send(data=bytes(unsent[start : start + CHUNK])), Done)
        self._unread += self._channel.ask(Receive(), Chunk).data


class Client(IMAPClient):  # type: ignore[misc]
    def __init__(self, channel: Channel, server: str) -> None:
        self.channel, self.server = channel, server
        super().__init__(server, ssl=False)
        self.normalise_times = False

    def _create_IMAP4(self) -> imaplib.IMAP4:
        self.channel.ask(LogIn(), Done)
        return _Relayed(self.channel)

    def _set_read_timeout(self) -> None:
        """The kernel keeps the time."""

    def capabilities(self) -> tuple[bytes, ...]:
        """Those that the library asked for on connecting, which was after the login."""
        return tuple(one.encode() for one in self._imap.capabilities)


@contextlib.contextmanager
def connected(channel: Channel, server: str) -> Iterator[Client]:
    with refusals(server):
        client = Client(channel, server)
    try:
        with refusals(server):
            yield client
    finally:
        if not client._imap.tagged_commands:
            channel.ask(Release(), Done)


@contextlib.contextmanager
def refusals(server: str) -> Iterator[None]:
    """Whatever the library raises, as a refusal. Only "unreachable" leaves it unknown whether a command was obeyed."""
    try:
        yield
    except Refusal:
        raise
    except imaplib.IMAP4.abort:
        raise Refusal("unreachable", f"The connection to {server} was lost.") from None
    except imaplib.IMAP4.error as error:
        words = "".join(filter(str.isprintable, " ".join(str(error).split())))[:300].rstrip(".")
        raise Refusal("failed", f"{server} refused: {masked(words.encode()).decode()}.") from None
    except Exception as error:
        raise Refusal("failed", f"The answer of {server} could not be understood ({type(error).__name__}).") from None


def masked(data: bytes) -> bytes:
    """With the usual mask for each secret. The relay leaves a blank of the same length, since IMAP counts bytes."""
    return _BLANK.sub(MASK.encode(), data)
