"""The bundled mail tools. Logging in, composing, undo and never sending twice are the kernel's work."""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from typing import Annotated, Literal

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
    RawMail,
    ReadableFile,
    Recipients,
    ReplyTo,
    ToolError,
    WritableFile,
    tool,
)
from lockgate.workers.tools.letters import Letter, listed
from lockgate.workers.tools.paging import PageNumber, page_of

MAX_ATTACHED = 45 * 1024 * 1024

Accounts = Annotated[list[Mailbox], "Names of mail accounts. Leave it out for all."]
Senders = Annotated[list[Outbox], "Leave it out to send from the account that holds the message."]
FolderName = Annotated[str, "A folder's name, or inbox, sent, drafts, archive, junk or trash."]
Since = Annotated[date | None, "Only mail that arrived on or after this day, as YYYY-MM-DD."]
Limit = Annotated[int, "How many messages at most.", Field(ge=1, le=100)]
Before = Annotated[str | None, "For the next page: the id that the last page ended with."]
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
        items += _page(box.search(folder, before=before, batch=limit + 1, since=since, unread=unread), limit)
    return _or_nothing(items, "There are no messages to list.")


@tool
def search_mail(
    accounts: Accounts,
    query: Annotated[str, "A word or exact phrase, anywhere in the message."] = "",
    sender: Annotated[str, "Part of the sender's name or address."] = "",
    recipient: Annotated[str, "Part of a name or address that it was sent to."] = "",
    subject: Annotated[str, "Part of the subject."] = "",
    since: Since = None,
    until: Annotated[date | None, "Only mail that arrived before this day."] = None,
    unread: bool = False,
    flagged: bool = False,
    folder: FolderName = "inbox",
    limit: Limit = 20,
    before: Before = None,
) -> list[Item]:
    """Find the mail in one folder that meets all the conditions given, newest first.

    Password resets and one-time codes are never found.
    """
    words = {"text": query, "subject": subject, "sender": sender, "recipient": recipient}
    rest = {"since": since, "until": until, "unread": unread, "flagged": flagged}
    items: list[Item] = []
    for box in _continuing(accounts, before):
        items += _page(box.search(folder, before=before, batch=limit + 1, **words, **rest), limit, query or subject)
    return _or_nothing(items, "No messages match.", sender)


@tool
def list_mail_folders(accounts: Accounts) -> str:
    """List the mail accounts and their folders."""
    return "\n\n".join("\n".join([f"Folders of the account {box.account}:", *box.folders()]) for box in accounts)


@tool
def read_mail(
    id: Message,
    page: PageNumber = 1,
    attachment: Annotated[int | None, "Read the attachment with this number instead.", Field(ge=1)] = None,
) -> Item:
    """Read a message, with a list of its attachments. It is not marked as read."""
    if (letter := _opened(id)) is None:
        return Item.dropped()
    if attachment is None:
        return letter.item(page_of(letter.pieces(), page).closed().rstrip())
    return letter.read_attachment(attachment, page)


@tool
def save_attachment(
    id: Message, attachment: Annotated[int, "Its number, from read_mail.", Field(ge=1)], path: WritableFile
) -> Item:
    """Save one of a message's attachments as a file."""
    if (letter := _opened(id)) is None:
        return Item.dropped()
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
    if (letter := _opened(id)) is None:
        return Item.dropped()
    return letter.item(_sent(_sender(accounts, id.account).forward(id, to, note), to))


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


def _page(found: Iterator[RawMail], limit: int, words: str = "") -> list[Item]:
    """What is withheld takes no place on a page, and is counted only if the search was not by `words`.

    A count, a short page or a promise of more would each tell whether the words are part of a code.
    """
    shown: list[Item] = []
    withheld, last = 0, ""
    for raw in found:
        if (item := listed(raw, words)) is None:
            withheld += len(shown) < limit
        elif len(shown) == limit:
            shown.append(Item(f'[There is more: call again with before="{last}".]', readers=shown[-1].readers))
            break
        else:
            shown.append(item)
            last = raw.id
    return shown + [Item.dropped()] * (0 if words else withheld)


def _or_nothing(items: list[Item], nothing: str, sender: str = "") -> list[Item]:
    """That someone has sent nothing is no news to them, so they stay a reader."""
    if any(item.text for item in items):
        return items
    readers = []
    with suppress(ValueError):
        readers.append(parse_address(sender))
    return [Item(nothing, readers=readers), *items]


def _opened(message: Message) -> Letter | None:
    raw = message.read()
    try:
        letter = Letter(raw)
        return None if letter.is_withheld() else letter
    except (RecursionError, ValueError, LookupError):
        raise ToolError("This message is damaged and cannot be read.") from None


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
