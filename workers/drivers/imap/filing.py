"""Moves and flags messages. Every message is found before any is changed, and each change can be undone."""

from collections.abc import Sequence

from lockgate.workers.drivers.imap import folders
from lockgate.workers.drivers.imap.folders import Fetched
from lockgate.workers.drivers.imap.ids import Place, ids_of, place_of
from lockgate.workers.drivers.imap.relay import Client
from lockgate.workers.drivers.imap.undoing import HEADERS, Flagged, Mark, Moved, recorded
from lockgate.workers.mail_requests import FlagMail

_FLAGS = {"read": folders.SEEN, "flagged": folders.FLAGGED}


def by_folder(client: Client, ids: Sequence[str]) -> list[dict[Place, Fetched]]:
    """Fails if any message is missing, while nothing has yet been changed."""
    groups: dict[tuple[str, int], list[Place]] = {}
    for place in (place_of(client.channel, id) for id in ids):
        groups.setdefault((place.folder, place.validity), []).append(place)
    return [dict(zip(places, folders.fetch_all(client, places, [HEADERS]), strict=True)) for places in groups.values()]


def move(client: Client, messages: dict[Place, Fetched], wanted: str) -> None:
    folder, first = folders.find_folder(client, wanted, create=True), next(iter(messages))
    if folder == first.folder:
        return
    status = folders.enter(client, folder)
    acts = [Moved(mark=Mark.of(fetched, folder, status), origin=first.folder) for fetched in messages.values()]
    with recorded(client, dict(zip(ids_of(client.channel, list(messages)), acts, strict=True))):
        folders.enter(client, first.folder, first.validity, write=True)
        folders.relocate(client, [place.uid for place in messages], folder)


def flag(client: Client, messages: dict[Place, Fetched], request: FlagMail) -> None:
    flag, on = _FLAGS[request.flag], request.on
    changing = [place for place, fetched in messages.items() if (flag in fetched[b"FLAGS"]) != on]
    if not changing:
        return
    folder = changing[0].folder
    status = folders.enter(client, folder, changing[0].validity, write=True)
    acts = [Flagged(mark=Mark.of(messages[one], folder, status, one.uid), flag=flag, was_on=not on) for one in changing]
    with recorded(client, dict(zip(ids_of(client.channel, changing), acts, strict=True))):
        folders.set_flag(client, [place.uid for place in changing], flag, on)
