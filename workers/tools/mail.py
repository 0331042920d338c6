"""The bundled mail tools. Logging in, composing, undo and never sending twice are the kernel's work."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from datetime import date
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field

from lockgate.capabilities.addresses import parse_address
from lockgate.workers import (
    Attachment,
    Drafts,
    Item,
    Mailbox,
    Message,
    MovableMessage,
    Outbox,
    ReadableFile,
    Recipients,
    ReplyTo,
    ToolError,
    WritableFile,
    tool,
)
from lockgate.workers.screens import has_security_wording
from lockgate.workers.tools import mail_listing as listing
from lockgate.workers.tools.invitations import Answer, Organiser, reply_to
from lockgate.workers.tools.letters import Letter
from lockgate.workers.tools.paging import PageNumber, page_of

MAX_ATTACHED = 45 * 1024 * 1024

Accounts = Annotated[list[Mailbox], "Names of mail accounts. Leave it out for all."]
Senders = Annotated[list[Outbox], "Leave it out to send from the account that holds the message."]
FolderName = Annotated[str, "A folder's name, or inbox, sent, drafts, archive, junk or trash."]
Since = Annotated[date | None, "Only mail that arrived on or after this day, as YYYY-MM-DD."]
Limit = Annotated[int, "How many messages at most.", Field(ge=1, le=100)]
Before = Annotated[str | None, "For the next page: the id that the last page ended with."]
AttachmentNumber = Annotated[int | None, "Read the attachment with this number instead.", Field(ge=1)]
Files = Annotated[Sequence[ReadableFile], "Paths of files to attach."]
Ids = Annotated[list[MovableMessage], Field(min_length=1)]


@tool
def list_mail(
    accounts: Accounts,
    folder: FolderName = "inbox",
    since: Since = None,
    unread: Annotated[bool, "Only unread mail."] = False,
    limit: Limit = 20,
    before: Before = None,
) -> list[Item]:
    """List mail, newest first, each with its id and its first words. Nothing is marked as read."""
    items: list[Item] = []
    for box in _continuing(accounts, before):
        found = box.search(folder, before=before, batch=limit + 1, since=since, unread=unread)
        items += listing.page(found, limit, listing.Sought())
    return items or [Item("There are no messages to list.", readers=())]


@tool
def search_mail(
    accounts: Accounts,
    query: Annotated[str, 'Words that must all be in the message, in any order. Put a "phrase in quotes".'] = "",
    sender: Annotated[str, "Part of the sender's name or address."] = "",
    recipient: Annotated[str, "Part of a name or address that it was sent to."] = "",
    subject: Annotated[str, "Part of the subject."] = "",
    since: Since = None,
    until: Annotated[date | None, "Only mail that arrived before this day."] = None,
    unread: bool = False,
    flagged: bool = False,
    folder: Annotated[str, "One folder to search, as list_mail takes it."] = "all",
    limit: Limit = 20,
    before: Before = None,
) -> list[Item]:
    """Find the mail that meets all the conditions given: folder by folder from the inbox on, and newest first in each.

    A message that is withheld as account-security mail is found only by its sender's address, its date and its flags.
    """
    sought, boxes = listing.Sought(listing.words_of(query), subject, sender, recipient), _continuing(accounts, before)
    where = None if folder.strip().lower() in ("all", "*", "") else folder
    rest: dict[str, Any] = {"before": before, "since": since, "until": until, "unread": unread, "flagged": flagged}
    items: list[Item] = []
    for box in boxes:
        found = box.search(where, batch=limit + 1, approximate=True, **asdict(sought), **rest)
        items += listing.page(found, limit, sought)
    if items:
        return items
    address = _address_in(sender)
    for box in boxes if sought else ():
        items += islice(listing.recently_withheld(box.search(where, **rest), address), limit)
    note = " The text of these recent ones is withheld, and was not searched:" if items else ""
    # That someone has sent nothing is no news to them, so they stay a reader.
    return [Item(f"No messages match.{note}", readers=[address] if address else []), *items]


@tool
def list_mail_folders(accounts: Accounts) -> str:
    """List the mail accounts and their folders."""
    return "\n\n".join("\n".join([f"Folders of the account {box.account}:", *box.folders()]) for box in accounts)


@tool
def read_mail(id: Message, page: PageNumber = 1, attachment: AttachmentNumber = None) -> Item:
    """Read a message, with a list of its attachments. It is not marked as read."""
    if isinstance(letter := _opened(id), Item):
        return letter
    item = _read(letter, page, attachment)
    return letter.withheld() if letter.raw.screened and has_security_wording(item.text) else item


@tool
def release_mail(
    id: Message,
    sender: Annotated[str, "Its From, exactly as it was shown."],
    date: Annotated[str, "Its Date, exactly as it was shown."],
    page: PageNumber = 1,
    attachment: AttachmentNumber = None,
) -> Item:
    """Ask the person to let you read a withheld message. Each call asks, so use it only if the task needs it."""
    # The person approved on seeing these two, so they must be true.
    with _parsing():
        letter = Letter(id.read())
        if (sender.strip(), date.strip()) != (letter.shown_sender, letter.shown_date):
            raise ToolError("That is not the sender and date of this message, so it was not released.")
    return _read(letter, page, attachment)


@tool
def save_attachment(
    id: Message, attachment: Annotated[int, "Its number, from read_mail.", Field(ge=1)], path: WritableFile
) -> Item:
    """Save one of a message's attachments as a file."""
    if isinstance(letter := _opened(id), Item):
        return letter
    data = letter.attachment(attachment).data
    path.write_bytes(data)
    return letter.item(f"Wrote {len(data):,} bytes to {path.name}.")


@tool
def draft_mail(
    subject: str,
    body: str,
    account: Drafts,
    to: Recipients | None = None,
    cc: Recipients | None = None,
    bcc: Recipients | None = None,
    attachments: Files = (),
) -> str:
    """Save a plain-text draft, for the person to finish and send."""
    account.save(to, subject, body, cc=cc, bcc=bcc, attachments=_attached(attachments))
    return "Saved the draft. Nothing was sent."


@tool
def send_mail(
    to: Recipients,
    subject: str,
    body: str,
    account: Outbox,
    cc: Recipients | None = None,
    bcc: Recipients | None = None,
    attachments: Files = (),
) -> str:
    """Send a plain-text mail."""
    return _sent(account.send(to, subject, body, cc=cc, bcc=bcc, attachments=_attached(attachments)), to, cc, bcc)


@tool
def reply_mail(id: ReplyTo, to: Recipients, body: str, accounts: Senders, cc: Recipients | None = None) -> str:
    """Answer a message in its thread, under its subject. Only those in `to` and `cc` get it."""
    return _sent(_sender(accounts, id.account).reply(id, to, body, cc=cc), to, cc)


@tool
def forward_mail(id: Message, to: Recipients, accounts: Senders, note: str = "") -> Item:
    """Forward a whole message, with its attachments, below a note."""
    if isinstance(letter := _opened(id), Item):
        return letter
    return letter.item(_sent(_sender(accounts, id.account).forward(id, to, note), to))


@tool
def answer_invitation(id: Message, answer: Answer, organiser: Organiser, accounts: Senders, note: str = "") -> Item:
    """Accept or decline the calendar invitation in a message, by a mail to its organiser alone."""
    if isinstance(letter := _opened(id), Item):
        return letter
    reply = reply_to(letter.raw, answer)
    if set(organiser) != {reply.organiser}:
        raise ToolError(f"Nothing was sent: the organiser is {reply.organiser}. Call again, naming them alone.")
    enclosed = [Attachment("reply.ics", reply.data, "text/calendar")]
    uncopied = _sender(accounts, id.account).send(organiser, reply.subject, note or reply.subject, attachments=enclosed)
    return letter.item(f"{_sent(uncopied, organiser)} No calendar was changed.")


@tool
def move_mail(ids: Ids, folder: FolderName) -> str:
    """Move messages to another folder, where they get new ids. The person can undo it."""
    ids[0].move(folder, *ids[1:])
    return f"Moved {_count(ids)} to {folder}."


@tool
def flag_mail(ids: Ids, mark: Literal["read", "unread", "flagged", "unflagged"] = "flagged") -> str:
    """Mark messages as read, unread, flagged or unflagged. The person can undo it."""
    ids[0].flag("read" if mark.endswith("read") else "flagged", not mark.startswith("un"), *ids[1:])
    return f"Marked {_count(ids)} as {mark}."


@tool
def trash_mail(ids: Ids) -> str:
    """Move messages to the trash. Nothing is deleted for good, and the person can undo it."""
    ids[0].move("trash", *ids[1:])
    return f"Moved {_count(ids)} to the trash."


def _continuing(accounts: list[Mailbox], before: str | None) -> list[Mailbox]:
    """A next page is of one account."""
    chosen = [box for box in accounts if before is None or before.startswith(f"{box.account}/")]
    if not chosen:
        raise ToolError("before: should be the id of a message, from a listing.")
    return chosen


def _address_in(text: str) -> str:
    try:
        return parse_address(text)
    except ValueError:
        return ""


def _opened(message: Message) -> Letter | Item:
    """The message, or what is shown in its place if it is withheld."""
    with _parsing():
        letter = Letter(message.read())
        return letter.withheld() if letter.is_withheld() else letter


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (RecursionError, ValueError, LookupError):
        raise ToolError("This message is damaged and cannot be read.") from None


def _read(letter: Letter, page: int, attachment: int | None) -> Item:
    if attachment is None:
        return letter.item(page_of(letter.pieces(), page).closed().rstrip())
    return letter.read_attachment(attachment, page)


def _attached(files: Sequence[ReadableFile]) -> list[Attachment]:
    attachments, room = [], MAX_ATTACHED
    for file in files:
        with file.open() as stream:
            data = stream.read(room + 1)
        if (room := room - len(data)) < 0:
            raise ToolError(f"The attachments are over the limit of {MAX_ATTACHED:,} bytes.")
        attachments.append(Attachment(posixpath.basename(file.name), data))
    return attachments


def _sender(accounts: list[Outbox], holder: str) -> Outbox:
    return next((outbox for outbox in accounts if outbox.account == holder), accounts[0])


def _sent(uncopied: str | None, *groups: Recipients | None) -> str:
    people = ", ".join(dict.fromkeys(address for group in groups for address in group or ()))
    return f"Sent to {people}." + (f" No copy could be kept among the sent mail: {uncopied}" if uncopied else "")


def _count(ids: Sequence[MovableMessage]) -> str:
    count = len({message.name for message in ids})
    return f"{count} {'message' if count == 1 else 'messages'}"
