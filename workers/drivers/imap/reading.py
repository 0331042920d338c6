"""Lists, searches and opens mail. Messages go to the tool raw, and in bounded pieces."""

import imaplib
from collections.abc import Iterator

from lockgate.workers.drivers.imap import folders
from lockgate.workers.drivers.imap.criteria import Search
from lockgate.workers.drivers.imap.folders import Fetched
from lockgate.workers.drivers.imap.ids import Place, ids_of, place_of
from lockgate.workers.drivers.imap.relay import Client, masked
from lockgate.workers.mail_requests import PREVIEW, Found, FoundMail, MailFolders, OpenedMail, Reading, SearchMail

WINDOW = 10_000
"""Messages searched by one command, which bounds its answer however large the folder is."""
_LAST_UID = 2**32 - 1
_OVERLAP = 16_384
"""Fetched beyond the end of a preview, so that the kernel sees whole a secret that lies across it."""
_PREVIEWED = ["FLAGS", "RFC822.SIZE", "INTERNALDATE", f"BODY.PEEK[]<0.{PREVIEW + _OVERLAP}>"]


def list_folders(client: Client) -> MailFolders:
    return MailFolders(names=tuple(sorted(masked(name.encode()).decode()[:500] for name in folders.folders(client))))


def search(client: Client, request: SearchMail, reading: Reading) -> FoundMail:
    before = None if request.before is None else place_of(client.channel, request.before, or_withheld=True)
    wanted = Search(client, request.criteria)
    fetched, more = _search(client, wanted, request, before)
    ids, withheld_ids = (ids_of(client.channel, list(fetched), withheld=withheld) for withheld in (False, True))
    messages = tuple(map(_found, ids, withheld_ids, fetched.values()))
    return FoundMail(messages=messages, more=more, reading=reading, approximate=wanted.approximate)


def opened(client: Client, place: Place, reading: Reading) -> OpenedMail:
    (fetched,) = folders.fetch_all(client, [place], ["INTERNALDATE", "FLAGS"])
    (withheld_id,) = ids_of(client.channel, [place], withheld=True)
    draft = folders.DRAFT in fetched.get(b"FLAGS", ())
    return OpenedMail(reading=reading, withheld_id=withheld_id, arrived=fetched.get(b"INTERNALDATE"), draft=draft)


def pieces(client: Client, place: Place) -> Iterator[bytes]:
    """A secret that lies across two pieces is struck from the tool's stream."""
    offset = 0
    while len(piece := folders.piece(client, place, offset)) == folders.PIECE:
        yield masked(piece)
        offset += len(piece)
    yield masked(piece)


def _search(
    client: Client, wanted: Search, request: SearchMail, before: Place | None
) -> tuple[dict[Place, Fetched], bool]:
    found: dict[Place, Fetched] = {}
    for folder, status in _entered(client, request.folder, before):
        room, start = request.limit - len(found), before if before and before.folder == folder else None
        uids = _newest(client, status[b"EXISTS"], wanted, start, room + 1)
        fetched = folders.fetch_readable(client, uids[:room], _PREVIEWED)
        found |= {Place(folder, status[b"UIDVALIDITY"], uid): fetched[uid] for uid in uids[:room] if uid in fetched}
        if len(uids) > room:
            return found, True
    return found, False


def _entered(client: Client, wanted: str | None, before: Place | None) -> Iterator[tuple[str, Fetched]]:
    """Enters in turn each folder that is left to search."""
    first = before.folder if before else "INBOX" if wanted is None else folders.find_folder(client, wanted)
    yield first, folders.enter(client, first, before.validity if before else None)
    names = folders.in_search_order(client) if wanted is None else [first]
    for name in names[names.index(first) + 1 :]:
        try:
            status = folders.enter(client, name)
        except imaplib.IMAP4.abort:
            raise
        except imaplib.IMAP4.error:
            # Servers list shared folders that the account may not read.
            continue
        if status[b"EXISTS"]:
            yield name, status


def _newest(client: Client, count: int, search: Search, before: Place | None, wanted: int) -> list[int]:
    uids: list[int] = []
    highest = before.uid - 1 if before else _LAST_UID
    for first in [*range(count - WINDOW + 1, 1, -WINDOW), 1]:
        lowest = 1 if first == 1 else _uid_at(client, first)
        if lowest <= highest:
            span = f"{lowest}:{'*' if highest == _LAST_UID else highest}"
            uids += sorted(search.uids(span), reverse=True)
            highest = lowest - 1
        if len(uids) >= wanted:
            break
    return uids[:wanted]


def _uid_at(client: Client, position: int) -> int:
    """Some servers take the positions in a UID SEARCH for UIDs, so a window is given by its UIDs."""
    client.use_uid = False
    try:
        return int(client.fetch([position], ["UID"])[position][b"UID"])
    finally:
        client.use_uid = True


def _found(id: str, withheld_id: str, fetched: Fetched) -> Found:
    flags, start = fetched.get(b"FLAGS", ()), folders.section(fetched)
    return Found(
        id=id,
        withheld_id=withheld_id,
        arrived=fetched.get(b"INTERNALDATE"),
        size=fetched.get(b"RFC822.SIZE", 0),
        unread=folders.SEEN not in flags,
        flagged=folders.FLAGGED in flags,
        draft=folders.DRAFT in flags,
        start=masked(start)[:PREVIEW],
    )
