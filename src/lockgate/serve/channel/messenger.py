"""What Lockgate needs of a chat service. All that its server sends is untrusted, and is decoded strictly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Protocol, TypeVar

import trio
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from lockgate.capabilities.commands import MAX_DOCUMENT
from lockgate.capabilities.values import Value
from lockgate.client import LockgateError
from lockgate.client.chat_channel import Link, Method

POLL_SECONDS = 30
REQUEST_SECONDS = 60
TYPING_SECONDS = 5
MAX_TEXT = 65_536
LONGEST_WAIT = 3_600

Id = Annotated[str, Field(min_length=1, max_length=1_024)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]


class ServerError(LockgateError):
    def __init__(self, reason: str, status: int = 0, wait: float = 0) -> None:
        super().__init__(reason)
        self.status = status
        self.wait = min(max(wait, 0), LONGEST_WAIT)
        """How many seconds the server asked to be left alone."""


@dataclass(frozen=True)
class Bot:
    id: str
    name: str


@dataclass(frozen=True)
class Incoming:
    id: str
    """The same if it is delivered again."""
    chat: str
    sender: str
    words: str = ""
    """What the sender wrote themselves."""
    quoted: str = ""
    """What they forwarded, quoted or replied to."""
    file: str | None = None
    """For `Messenger.download`."""
    unread: str | None = None
    """Why it is not acted on, in words for the sender."""


EDITED = "An edit changes nothing. Send a new message."
TOO_LARGE = f"That message was not taken: its file is larger than {MAX_DOCUMENT // 10**6} MB."
UNSUPPORTED = "Only text, pictures and documents can be read."


class Line(Value):
    text: str
    quoted: bool = False
    """The words are not Lockgate's, so they are set apart."""


class Outgoing(Value):
    id: str
    lines: tuple[Line, ...]
    sessions: tuple[str, ...] = ()
    """Those whose content it holds. The kernel sends it only if the channel is cleared for each."""
    replies: tuple[str, ...] = ()
    """Offered as buttons, where the service has them."""

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)


class Messenger(Protocol):
    async def bot(self) -> Bot:
        """Whose token this is."""

    async def open_chat(self, account: str | None) -> str | None:
        """Start a direct chat with the account, for pairing. None if it is the owner who starts one."""

    async def receive(self, chat: str | None, cursor: str) -> tuple[list[Incoming], str]:
        """Wait for messages in direct chats, and give the next cursor. Until that is used, they can come again."""

    async def fault(self, chat: str, account: str) -> str | None:
        """Why the chat is no longer one that only the bot and the account can read, or the bot cannot read it."""

    async def send(self, chat: str, message: Outgoing) -> None:
        """As plain text, with no link preview."""

    async def typing(self, chat: str) -> None:
        """Show for `TYPING_SECONDS` that the bot is at work."""

    async def download(self, file: str) -> bytes: ...


class Received(BaseModel):
    """Part of a server's answer. Servers add fields, so those that are not named are ignored."""

    model_config = ConfigDict(frozen=True, strict=True, extra="ignore", allow_inf_nan=False)


Part = TypeVar("Part", bound=Received)


def decode(wanted: type[Part], body: bytes) -> Part:
    try:
        return wanted.model_validate_json(body)
    except ValidationError:
        raise ServerError("the channel's server sent something that its API does not allow") from None


def well_formed(wanted: type[Part], value: object) -> Part | None:
    """One of a list, where a malformed one must not hold up the rest."""
    try:
        return wanted.model_validate(value)
    except ValidationError:
        return None


async def request(
    link: Link, method: Method, path: str, body: JsonValue = None, sessions: Sequence[str] = ()
) -> tuple[int, bytes]:
    with trio.move_on_after(REQUEST_SECONDS):
        return await link.request(method, path, body, sessions)
    raise ServerError(f"the channel's server gave no answer within {REQUEST_SECONDS} s")
