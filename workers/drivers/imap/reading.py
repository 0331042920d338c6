"""Lists, searches and opens mail. Messages go to the tool raw, and in bounded pieces."""

from collections.abc import Iterator

from lockgate.workers.drivers.imap import folders
from lockgate.workers.drivers.imap.folders import Fetched
from lockgate.workers.drivers.imap.ids import Place, ids_of, place_of
from lockgate.workers.drivers.imap.relay import Client, masked
from lockgate.workers.mail_requests import PREVIEW, Criteria, Found, FoundMail, MailFolders, Reading, SearchMail

WINDOW = 10_000
"""Messages searched by one command, which bounds its answer however large the folder is."""
_LAST_UID = 2**32 - 1
_OVERLAP = 16_384
"""Fetched beyond the end of a preview, so that the kernel sees whole a secret that lies across it."""


def list_folders(client: Client) -> MailFolders:
    return MailFolders(names=tuple(sorted(masked(name.encode()).decode()[:500] for name in folders.folders(client))))


def search(client: Client, request: SearchMail, reading: Reading) -> FoundMail:
    before = None if request.before is None else place_of(client.channel, request.before)
    fetched, more = _search(client, request, before)
    messages = tuple(map(_found, ids_of(client.channel, list(fetched)), fetched.values()))
    return FoundMail(messages=messages, more=more, reading=reading)


def pieces(client: Client, place: Place) -> Iterator[bytes]:
    """A secret that lies across two pieces is struck from the tool's stream."""
    offset = 0
    while len(piece := folders.piece(client, place, offset)) == folders.PIECE:
        yield masked(piece)
        offset += len(piece)
    yield masked(piece)


def _search(client: Client, request: SearchMail, before: Place | None) -> tuple[dict[Place, Fetched], bool]:
    folder = before.folder if before else folders.find_folder(client, request.folder)
    status = folders.enter(client, folder, before.validity if before else None)
    uids = _newest(client, status[b"EXISTS"], _keys(request.criteria), before, request.limit + 1)
    shown = uids[: request.limit]
    fetched = folders.fetch_readable(client, shown, ["FLAGS", "RFC822.SIZE", f"BODY.PEEK[]<0.{PREVIEW + _OVERLAP}>"])
    places = (Place(folder, status[b"UIDVALIDITY"], uid) for uid in shown if uid in fetched)
    return {place: fetched[place.uid] for place in places}, len(uids) > request.limit


def _newest(client: Client, count: int, keys: list[object], before: Place | None, wanted: int) -> list[int]:
    charset = None if all(key.isascii() for key in keys if isinstance(key, bytes)) else "UTF-8"
    uids: list[int] = []
    highest = before.uid - 1 if before else _LAST_UID
    for first in [*range(count - WINDOW + 1, 1, -WINDOW), 1]:
        lowest = 1 if first == 1 else _uid_at(client, first)
        if lowest <= highest:
            span = f"{lowest}:{'*' if highest == _LAST_UID else highest}"
            uids += sorted(client.search(["UID", span, *keys], charset), reverse=True)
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


def _keys(criteria: Criteria) -> list[object]:
    words = {"TEXT": criteria.text, "SUBJECT": criteria.subject, "FROM": criteria.sender, "TO": criteria.recipient}
    days = {"SINCE": criteria.since, "BEFORE": criteria.until}
    states = {"UNDELETED": True, "UNSEEN": criteria.unread, "FLAGGED": criteria.flagged}
    return [
        *(key for key, wanted in states.items() if wanted),
        *(part for key, day in days.items() if day for part in (key, day)),
        *(part for key, text in words.items() if text for part in (key, folders.as_data(text))),
    ]


def _found(id: str, fetched: Fetched) -> Found:
    flags, start = fetched.get(b"FLAGS", ()), folders.section(fetched)
    return Found(
        id=id,
        size=fetched.get(b"RFC822.SIZE", 0),
        unread=folders.SEEN not in flags,
        flagged=folders.FLAGGED in flags,
        start=masked(start)[:PREVIEW],
    )
