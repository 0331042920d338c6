"""The IMAP steps that requests share: finding a folder, entering it, fetching, searching and moving.

Every fetch is a PEEK, so reading marks nothing as read.
"""

import imaplib
from collections.abc import Sequence
from typing import Any

from imapclient.imapclient import _literal

from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.imap.ids import Place
from lockgate.workers.drivers.imap.relay import Client
from lockgate.workers.mail_requests import MAX_MESSAGE

MAX_FOLDERS = 5_000
PIECE = 8 * 1024 * 1024
"""Bytes in one fetch. Each enters its folder again, which is slow in a large one."""
DELETED, SEEN, FLAGGED, DRAFT = rb"\Deleted", rb"\Seen", rb"\Flagged", rb"\Draft"

# Each role's special-use flags, and its usual names on servers without them.
_ROLES = {
    "trash": ((rb"\trash",), ("trash", "deleted items", "deleted messages", "bin")),
    "sent": ((rb"\sent",), ("sent", "sent items", "sent messages", "sent mail")),
    "drafts": ((rb"\drafts",), ("drafts", "draft")),
    "junk": ((rb"\junk",), ("junk", "spam", "junk email", "junk e-mail", "bulk mail")),
    "archive": ((rb"\archive", rb"\all"), ("archive", "archives")),
}
_VIEWS = (rb"\all", rb"\flagged", rb"\important")

Fetched = dict[bytes, Any]


def folders(client: Client) -> dict[str, set[bytes]]:
    """Those that can hold messages, with their flags in lower case."""
    listed = ((name, {flag.lower() for flag in flags}) for flags, _, name in client.list_folders()[:MAX_FOLDERS])
    return {name: flags for name, flags in listed if not flags & {rb"\noselect", rb"\nonexistent"}}


def find_folder(client: Client, wanted: str, *, create: bool = False) -> str:
    """By name, or by role whatever the server calls it. Only a role's folder is ever created."""
    folded = wanted.strip().casefold()
    if folded == "inbox":
        return "INBOX"
    known, role = folders(client), "junk" if folded == "spam" else folded
    flags, usual = _ROLES.get(role, ((), ()))
    candidates = [
        *(name for flag in flags for name in known if flag in known[name]),
        *(name for name in known if name == wanted),
        *(name for one in (folded, *usual) for name in known if _leaf(name) == one or name.casefold() == one),
    ]
    if candidates:
        return candidates[0]
    if not create or role not in _ROLES:
        raise Refusal("missing", f"There is no folder {wanted!r}; list_mail_folders names them.")
    personal = client.namespace().personal if client.has_capability("NAMESPACE") else None
    name = f"{personal[0][0] if personal else ''}{role.title()}"
    client.create_folder(name)
    return name


def in_search_order(client: Client) -> list[str]:
    """Every folder: the inbox first, and last those that repeat other folders or hold what is unwanted."""
    known = folders(client)

    def has_role(name: str, role: str) -> bool:
        flags, usual = _ROLES[role]
        return not known[name].isdisjoint(flags) or _leaf(name) in usual

    def rank(name: str) -> tuple[object, ...]:
        return has_role(name, "junk"), has_role(name, "trash"), not known[name].isdisjoint(_VIEWS), name

    return ["INBOX", *sorted((name for name in known if name.upper() != "INBOX"), key=rank)]


def _leaf(name: str) -> str:
    """Some servers keep every folder below the inbox."""
    return name.casefold().removeprefix("inbox.").removeprefix("inbox/")


def enter(client: Client, folder: str, validity: int | None = None, *, write: bool = False) -> Fetched:
    status: Fetched = client.select_folder(folder, readonly=not write)
    if validity not in (None, status[b"UIDVALIDITY"]):
        raise Refusal("missing", f"The server has renumbered {folder} (its UIDVALIDITY changed); list it again.")
    return status


def fetch_all(client: Client, places: Sequence[Place], items: list[str], *, write: bool = False) -> list[Fetched]:
    """Enter the folder that these messages share, and fetch from each. If one has gone, that is an error."""
    folder = places[0].folder
    enter(client, folder, places[0].validity, write=write)
    found = client.fetch([place.uid for place in places], ["FLAGS", "RFC822.SIZE", *items])
    if any(place.uid not in found or DELETED in found[place.uid][b"FLAGS"] for place in places):
        raise Refusal("missing", f"A message that was named is no longer in {folder}; list it again.")
    return [found[place.uid] for place in places]


def fetch_readable(client: Client, uids: list[int], items: list[str]) -> dict[int, Fetched]:
    """A server that cannot read one message may fail the whole command, so each is then tried alone."""
    try:
        return dict(client.fetch(uids, items))
    except imaplib.IMAP4.abort:
        raise
    except imaplib.IMAP4.error:
        if len(uids) == 1:
            return {uids[0]: {}}
    return {uid: fetched for one in uids for uid, fetched in fetch_readable(client, [one], items).items()}


def section(fetched: Fetched) -> bytes:
    """The one part of the message that was fetched. Servers differ in how they spell its name back."""
    return next((data for name, data in fetched.items() if name.startswith(b"BODY[") and data), b"")


def piece(client: Client, place: Place, offset: int, size: int = PIECE) -> bytes:
    """Part of a raw message. One shorter than `size` is the last."""
    (fetched,) = fetch_all(client, [place], [f"BODY.PEEK[]<{offset}.{size}>"])
    data = section(fetched)
    if max(fetched[b"RFC822.SIZE"], offset + len(data)) > MAX_MESSAGE:
        raise Refusal("failed", f"The message is over the limit of {MAX_MESSAGE:,} bytes.")
    return data


def as_data(text: str) -> bytes:
    """Left to itself, the library sends a word such as `(` or `{5}` bare, as syntax."""
    literal: bytes = _literal(text.encode())
    return literal


def with_message_id(client: Client, message_id: str) -> list[int]:
    return list(client.search(["UNDELETED", "HEADER", "Message-ID", as_data(message_id)]))


def relocate(client: Client, uids: list[int], folder: str) -> None:
    """With neither MOVE nor UIDPLUS the originals stay, marked as deleted: EXPUNGE would take other messages too."""
    if client.has_capability("MOVE"):
        client.move(uids, folder)
    else:
        client.copy(uids, folder)
        client.add_flags(uids, [DELETED], silent=True)
        if client.has_capability("UIDPLUS"):
            client.uid_expunge(uids)


def set_flag(client: Client, uids: list[int], flag: bytes, on: bool) -> None:
    (client.add_flags if on else client.remove_flags)(uids, [flag], silent=True)
