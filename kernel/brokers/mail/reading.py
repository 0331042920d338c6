"""Lists, searches and opens mail. Raw bytes go to the worker in bounded pieces, with secrets struck."""

from lockgate.capabilities.fields import CHUNK
from lockgate.capabilities.mail import (
    PREVIEW,
    Criteria,
    Found,
    FoundMail,
    ListMailFolders,
    MailFolders,
    OpenedMail,
    OpenMail,
    Reading,
    SearchMail,
)
from lockgate.kernel.brokers.mail import folders
from lockgate.kernel.brokers.mail.account import Account, Held, Place, present
from lockgate.kernel.brokers.mail.compose import AGENT
from lockgate.kernel.brokers.mail.folders import Fetched
from lockgate.kernel.brokers.mail.imap import Client, with_imap
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.jobs import Source
from lockgate.kernel.secrets import Striker

WINDOW = 10_000
"""Messages searched by one command, which bounds its answer however large the folder is."""
_LAST_UID = 2**32 - 1


async def list_folders(call: Call, request: ListMailFolders) -> MailFolders:
    held = _for_reading(call, request.handle, message=False)
    names = await with_imap(held.account, folders.folders)
    return MailFolders(names=tuple(sorted(call.context.kernel.secrets.strike(name[:500]) for name in names)))


async def search(call: Call, request: SearchMail) -> FoundMail:
    criteria = request.criteria
    words = "\n".join((criteria.text, criteria.subject, criteria.sender, criteria.recipient))
    account = (held := _for_reading(call, request.handle, message=False, payload=words.encode())).account
    before = None if request.before is None else account.place_of(request.before)
    fetched, more = await with_imap(account, lambda client: _search(client, request, before))
    messages = tuple(_found(account, place, one) for place, one in fetched.items())
    _note_own_writing(call, *(message.start for message in messages))
    call.meter(held.claims, held.scope)(sum(len(message.start) for message in messages))
    return FoundMail(messages=messages, more=more, reading=_reading(call))


async def open_message(call: Call, request: OpenMail) -> OpenedMail:
    held = _for_reading(call, request.handle, message=True)
    call.check_room()
    place, offset, unread, ended = held.place, 0, memoryview(b""), False

    async def read() -> tuple[bytes, bool]:
        nonlocal offset, unread, ended
        if not unread:
            piece = await with_imap(held.account, lambda client: folders.piece(client, place, offset))
            _note_own_writing(call, piece)
            offset, unread, ended = offset + len(piece), memoryview(piece), len(piece) < folders.PIECE
        data, unread = bytes(unread[:CHUNK]), unread[CHUNK:]
        return data, ended and not unread

    async def close() -> None:
        """No connection is held between pieces."""

    stream = call.add(Source(read, close), call.meter(held.claims, held.scope))
    return OpenedMail(stream=stream, reading=_reading(call))


def _for_reading(call: Call, handle: str, *, message: bool, payload: bytes = b"") -> Held:
    held = present(call, handle, "read", message=message)
    call.has_read(call.permit_at_once(held.claims, held.scope, payload=payload).reach.label)
    return held


def _note_own_writing(call: Call, *raw: bytes) -> None:
    """Else a model could mail its owner a link that holds data, read it back, and have it count as quoted."""
    call.read_own_writing |= any(f"User-Agent: {AGENT}".encode() in data for data in raw)


def _reading(call: Call) -> Reading:
    document = call.context.policy.document
    return Reading(owner=tuple(document.own_addresses), screened=document.screening.account_security)


def _search(client: Client, request: SearchMail, before: Place | None) -> tuple[dict[Place, Fetched], bool]:
    folder = before.folder if before else folders.find_folder(client, request.folder)
    status = folders.enter(client, folder, before.validity if before else None)
    uids = _newest(client, status[b"EXISTS"], _keys(request.criteria), before, request.limit + 1)
    shown = uids[: request.limit]
    fetched = folders.fetch_readable(client, shown, ["FLAGS", "RFC822.SIZE", f"BODY.PEEK[]<0.{PREVIEW}>"])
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


def _found(account: Account, place: Place, fetched: Fetched) -> Found:
    flags, start = fetched.get(b"FLAGS", ()), folders.section(fetched)
    return Found(
        id=account.id_of(place),
        size=fetched.get(b"RFC822.SIZE", 0),
        unread=folders.SEEN not in flags,
        flagged=folders.FLAGGED in flags,
        start=Striker(account.kernel.secrets).feed(start, last=len(start) < PREVIEW)[:PREVIEW],
    )
