"""Moves and flags messages. Every message is permitted before any is changed, and each change can be undone."""

from collections.abc import Sequence

from lockgate.capabilities.mail import FlagMail, MailChanged, MoveMail
from lockgate.kernel.brokers.mail import folders
from lockgate.kernel.brokers.mail.account import Account, Place, present
from lockgate.kernel.brokers.mail.folders import Fetched
from lockgate.kernel.brokers.mail.imap import Client, with_imap
from lockgate.kernel.brokers.mail.undoing import HEADERS, Flagged, Mark, Moved, recorded
from lockgate.kernel.calls.permits import Call
from lockgate.kernel.errors import Refuse

_FLAGS = {"read": folders.SEEN, "flagged": folders.FLAGGED}


async def move(call: Call, request: MoveMail) -> MailChanged:
    for account, messages in await _by_folder(call, request.handles):
        await _move(call, account, messages, request.folder)
    return MailChanged()


async def flag(call: Call, request: FlagMail) -> MailChanged:
    for account, messages in await _by_folder(call, request.handles):
        await _flag(call, account, messages, _FLAGS[request.flag], request.on)
    return MailChanged()


async def _by_folder(call: Call, handles: Sequence[str]) -> list[tuple[Account, dict[Place, Fetched]]]:
    """Fails if any message is missing, while nothing has yet been changed."""
    groups: dict[tuple[str, str, int], tuple[Account, list[Place]]] = {}
    for handle in handles:
        held = present(call, handle, "write", message=True)
        call.permit_at_once(held.claims, held.scope)
        place = held.place
        groups.setdefault((held.account.name, place.folder, place.validity), (held.account, []))[1].append(place)
    if not groups:
        raise Refuse("failed", "No message was named.")
    return [(account, await _look(account, places)) for account, places in groups.values()]


async def _look(account: Account, places: list[Place]) -> dict[Place, Fetched]:
    fetched = await with_imap(account, lambda client: folders.fetch_all(client, places, [HEADERS]))
    return dict(zip(places, fetched, strict=True))


async def _move(call: Call, account: Account, messages: dict[Place, Fetched], wanted: str) -> None:
    folder, status = await with_imap(account, lambda client: _destination(client, wanted))
    first = next(iter(messages))
    if folder == first.folder:
        return

    def step(client: Client) -> None:
        folders.enter(client, first.folder, first.validity, write=True)
        folders.relocate(client, [place.uid for place in messages], folder)

    acts = {
        account.id_of(place): Moved(mark=Mark.of(fetched, folder, status), origin=place.folder)
        for place, fetched in messages.items()
    }
    with recorded(call, account, acts):
        await with_imap(account, step)


def _destination(client: Client, wanted: str) -> tuple[str, Fetched]:
    folder = folders.find_folder(client, wanted, create=True)
    return folder, folders.enter(client, folder)


async def _flag(call: Call, account: Account, messages: dict[Place, Fetched], flag: bytes, on: bool) -> None:
    changing = [place for place, fetched in messages.items() if (flag in fetched[b"FLAGS"]) != on]
    if not changing:
        return
    folder, validity = changing[0].folder, changing[0].validity
    status = await with_imap(account, lambda client: folders.enter(client, folder, validity))

    def step(client: Client) -> None:
        folders.enter(client, folder, validity, write=True)
        folders.set_flag(client, [place.uid for place in changing], flag, on)

    acts = {
        account.id_of(place): Flagged(
            mark=Mark.of(messages[place], folder, status, place.uid), flag=flag, was_on=not on
        )
        for place in changing
    }
    with recorded(call, account, acts):
        await with_imap(account, step)
