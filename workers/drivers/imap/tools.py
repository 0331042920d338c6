"""The driver's entry for a tool's request. Each kind of request needs its own kind of handle."""

from collections.abc import Iterator

from lockgate.capabilities.driving import Serve
from lockgate.capabilities.frames import ProtocolError, codec_of
from lockgate.capabilities.scopes import Access
from lockgate.capabilities.values import Value
from lockgate.workers.channel import Channel, Refusal
from lockgate.workers.drivers.imap import filing, reading
from lockgate.workers.drivers.imap.account import account_of, checked, id_in
from lockgate.workers.drivers.imap.ids import place_of
from lockgate.workers.drivers.imap.relay import MESSAGES, connected
from lockgate.workers.drivers.serving import build_messages, serve
from lockgate.workers.mail_requests import (
    Account,
    CheckMail,
    FlagMail,
    FoundMail,
    ListMailFolders,
    MoveMail,
    OpenedMail,
    OpenMail,
    Reading,
    SearchMail,
)

_REQUESTS = codec_of(ListMailFolders, SearchMail, OpenMail, CheckMail, MoveMail, FlagMail)


def preload() -> None:
    _REQUESTS.build()
    build_messages(*MESSAGES, Account, Reading, FoundMail, OpenedMail)


def main(channel: Channel) -> None:
    serve(channel, _answer)


def _answer(channel: Channel, order: Serve, data: bytes) -> Iterator[bytes]:
    try:
        request: Value = _REQUESTS.decode(data)
    except ProtocolError as error:
        raise Refusal("failed", f"The request is {error}.") from None
    access: Access = "write" if isinstance(request, CheckMail | MoveMail | FlagMail) else "read"
    message = not isinstance(request, ListMailFolders | SearchMail)
    ids = [id_in(checked(scope, access, message=message)) for scope in (order.scope, *order.others)]
    account = account_of(order)
    terms = Reading(owner=account.owner, screened=account.screened)
    with connected(channel, account.imap) as client:
        match request:
            case ListMailFolders():
                yield reading.list_folders(client).model_dump_json().encode()
            case SearchMail():
                yield reading.search(client, request, terms).model_dump_json().encode()
            case OpenMail():
                place = place_of(channel, ids[0], or_withheld=True)
                yield reading.opened(client, place, terms).model_dump_json().encode() + b"\n"
                yield from reading.pieces(client, place)
            case MoveMail():
                for messages in filing.by_folder(client, ids):
                    filing.move(client, messages, request.folder)
            case FlagMail():
                for messages in filing.by_folder(client, ids):
                    filing.flag(client, messages, request)
            case CheckMail():
                filing.by_folder(client, ids)
