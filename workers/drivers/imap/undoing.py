"""Records each change to a mailbox before it is made, and takes it back.

A message gets a new UID whenever it moves, so a record knows it by its size and a digest of its headers.
Undo deletes nothing, and leaves alone a copy that was there before, or a draft that has been edited since.
"""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping

from lockgate.capabilities.mailboxes import KeepUndo
from lockgate.capabilities.replies import Done
from lockgate.capabilities.values import Value
from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.imap import folders
from lockgate.workers.drivers.imap.folders import Fetched
from lockgate.workers.drivers.imap.relay import Client, refusals

HEADERS = "BODY.PEEK[HEADER]<0.16384>"
MAX_ALIKE = 200


class Mark(Value):
    """How to find a message again."""

    folder: str
    least_uid: int
    """The folder's next UID at the time. A copy with a lower one was there already, and is another message."""
    size: int
    digest: str
    uid: int | None = None
    """Its own, if it stayed in its folder."""
    validity: int | None = None
    """What the UIDs hold under. Records of release 0.1.0 have neither this nor `uid`."""

    @classmethod
    def of(cls, fetched: Fetched, folder: str, status: Fetched, uid: int | None = None) -> "Mark":
        """`status` is what entering the folder gave."""
        return cls(
            folder=folder,
            least_uid=status.get(b"UIDNEXT", 1),
            size=fetched[b"RFC822.SIZE"],
            digest=_digest(fetched),
            uid=uid,
            validity=status[b"UIDVALIDITY"],
        )


class Moved(Value):
    mark: Mark
    origin: str


class Flagged(Value):
    mark: Mark
    flag: bytes
    was_on: bool


class Drafted(Value):
    folder: str
    message_id: str
    digest: str | None = None
    """Of the whole message, since a mail program may keep the Message-ID of a draft that is edited."""
    uid: int | None = None
    """The one that it should get, which identifies it on a server that rewrites what it is given."""

    @classmethod
    def of(cls, client: Client, message_id: str, message: bytes) -> "Drafted":
        folder = folders.find_folder(client, "drafts", create=True)
        uid = folders.enter(client, folder).get(b"UIDNEXT")
        return cls(folder=folder, message_id=message_id, digest=hashlib.sha256(message).hexdigest(), uid=uid)


class Record(Value):
    account: str
    act: Moved | Flagged | Drafted


@contextlib.contextmanager
def recorded(client: Client, acts: Mapping[str, Moved | Flagged | Drafted]) -> Iterator[None]:
    """`acts` are by id. Their records go only if the server says no, not if it says nothing."""
    creates = any(isinstance(act, Drafted) for act in acts.values())
    records = {shown.partition("/")[2]: act.model_dump(mode="json") for shown, act in acts.items()}
    client.channel.ask(KeepUndo(acts=records, creates=creates), Done)
    try:
        with refusals(client.server):
            yield
    except Refusal as refusal:
        # Of several messages, a server may change some and then refuse.
        if refusal.cause in ("failed", "missing") and len(acts) == 1:
            client.channel.ask(KeepUndo(acts={}), Done)
        raise


def reverse(client: Client, act: Moved | Flagged | Drafted, force: bool) -> str | None:
    """Undo one change. Returns why it was not undone, if it was not."""
    if isinstance(act, Drafted):
        return _trash_draft(client, act, force)
    if not (found := _find(client, act.mark)):
        return f"it is no longer in {act.mark.folder}"
    if isinstance(act, Moved):
        folders.relocate(client, [next(iter(found))], act.origin)
    elif changed := [uid for uid, fetched in found.items() if (act.flag in fetched[b"FLAGS"]) != act.was_on]:
        folders.set_flag(client, changed[:1], act.flag, act.was_on)
    return None


def _trash_draft(client: Client, draft: Drafted, force: bool) -> str | None:
    folders.enter(client, draft.folder, write=True)
    if not (uids := folders.with_message_id(client, draft.message_id)):
        return f"it is no longer in {draft.folder}"
    unedited = [
        uid
        for uid in uids[:MAX_ALIKE]
        if uid == draft.uid or draft.digest in (None, _digest(client.fetch([uid], ["BODY.PEEK[]"]).get(uid, {})))
    ]
    if not unedited and not force:
        return "it has been edited since the session wrote it; --force moves it to the trash"
    folders.relocate(client, unedited or uids, folders.find_folder(client, "trash", create=True))
    return None


def _find(client: Client, mark: Mark) -> dict[int, Fetched]:
    """The messages that could be the one marked, likeliest first."""
    renumbered = mark.validity not in (None, folders.enter(client, mark.folder, write=True)[b"UIDVALIDITY"])
    alike = sorted(client.search(["UNDELETED", "NOT", "SMALLER", mark.size, "NOT", "LARGER", mark.size]))
    if renumbered:
        alike.reverse()
    else:
        alike = [uid for uid in alike if uid == mark.uid] or [uid for uid in alike if uid >= mark.least_uid]
    fetched = folders.fetch_readable(client, alike[:MAX_ALIKE], ["FLAGS", HEADERS])
    return {uid: fetched[uid] for uid in alike[:MAX_ALIKE] if _digest(fetched.get(uid, {})) == mark.digest}


def _digest(fetched: Fetched) -> str:
    return hashlib.sha256(folders.section(fetched)).hexdigest()
