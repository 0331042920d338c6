"""What a tool says to the IMAP driver and to the composer, and the answers. The kernel relays these unread.

No request carries an address or a header, and no string that reaches a command or a header can hold a
control character.
"""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from lockgate.capabilities.fields import Handle
from lockgate.capabilities.labels import Label
from lockgate.capabilities.requests import MAX_MAIL_BODY
from lockgate.capabilities.values import Value

MAX_MESSAGE = 64 * 1024 * 1024
MAX_FOUND = 25
"""Messages in one reply to a search."""
PREVIEW = 256 * 1024
"""Bytes from the start of each."""
MAX_WORDS = 20
MAX_ATTACHMENTS = 20
MAX_HANDLES = 100
"""Messages changed at once, or addresses in one of To, Cc and Bcc."""

Words = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f\x7f\x85\u2028\u2029]*$")]
Handles = Annotated[tuple[Handle, ...], Field(max_length=MAX_HANDLES)]


class Account(Value):
    """What the policy says of a mailbox, as the compiler gives it to drivers and the composer."""

    address: str
    imap: str
    """The server, as errors name it."""
    smtp: str
    """Part of each mail's fingerprint."""
    label: Label
    owner: tuple[str, ...]
    screened: bool


class ListMailFolders(Value):
    """Reply: `MailFolders`."""

    kind: Literal["list_mail_folders"] = "list_mail_folders"


class Criteria(Value):
    """A message must meet all that are given."""

    text: Words = ""
    words: Annotated[tuple[Words, ...], Field(max_length=MAX_WORDS)] = ()
    """More texts, each anywhere in the message."""
    subject: Words = ""
    sender: Words = ""
    recipient: Words = ""
    since: date | None = None
    until: date | None = None
    """The first day that is left out."""
    unread: bool = False
    flagged: bool = False
    approximate: bool = False
    """If the server cannot search for letters beyond ASCII, find more than matches, and do not fail."""


class SearchMail(Value):
    """The newest messages of a folder that meet the criteria. Reply: `FoundMail`."""

    kind: Literal["search_mail"] = "search_mail"
    folder: Words | None
    """None for all of them, one after another."""
    criteria: Criteria
    before: Annotated[str, Field(max_length=2_048)] | None = None
    """The id of a message: go on from it, in its folder."""
    limit: Annotated[int, Field(ge=1, le=MAX_FOUND)]


class OpenMail(Value):
    """Read a handle's message, which stays unread. Reply: `OpenedMail` on one line, then the raw message."""

    kind: Literal["open_mail"] = "open_mail"


class MoveMail(Value):
    """Move the handles' messages, keeping a record for undo. The reply is empty."""

    kind: Literal["move_mail"] = "move_mail"
    folder: Words


class FlagMail(Value):
    """Set or clear one flag on the handles' messages, keeping a record for undo. The reply is empty."""

    kind: Literal["flag_mail"] = "flag_mail"
    flag: Literal["read", "flagged"]
    on: bool


class CheckMail(Value):
    """Fail if one of the handles' messages could not be changed. The reply is empty."""

    kind: Literal["check_mail"] = "check_mail"


class Enclosure(Value):
    name: Annotated[Words, Field(min_length=1, max_length=200)]
    type: Annotated[str, Field(pattern=r"^[a-z0-9.+-]{1,32}/[a-z0-9.+_-]{1,100}$")]
    size: Annotated[int, Field(ge=0)]


Enclosures = Annotated[tuple[Enclosure, ...], Field(max_length=MAX_ATTACHMENTS)]


class Letter(Value):
    to: Handles = ()
    cc: Handles = ()
    bcc: Handles = ()
    subject: Words = ""
    body: Annotated[str, Field(max_length=MAX_MAIL_BODY)]
    attachments: Enclosures = ()


class Layout(Value):
    """The first line of a `Submit`'s data. The bytes of the attachments follow it, one after another."""

    to: Annotated[int, Field(ge=0)]
    cc: Annotated[int, Field(ge=0)]
    """How many of the recipients are in To, and then in Cc. The rest are in Bcc."""
    attachments: Enclosures = ()


class Original(Value):
    """What the IMAP driver tells the composer of a message, on one line. To forward it, the message follows."""

    subject: str
    forward: bool
    references: tuple[str, ...] = ()
    """The message ids of the thread, ending with its own."""


class MailFolders(Value):
    names: tuple[str, ...]


class Reading(Value):
    """What the policy says about reading mail."""

    owner: tuple[str, ...]
    screened: bool
    """Account-security messages are to be withheld."""


class OpenedMail(Value):
    reading: Reading
    withheld_id: str
    arrived: datetime | None
    draft: bool


class Found(Value):
    id: str
    withheld_id: str
    arrived: datetime | None
    size: int
    unread: bool
    flagged: bool
    draft: bool
    start: bytes
    """Up to `PREVIEW` bytes of the raw message. Empty if the server could not read it."""


class FoundMail(Value):
    messages: tuple[Found, ...]
    more: bool
    reading: Reading
    approximate: bool
