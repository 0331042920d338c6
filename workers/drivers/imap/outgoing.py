"""The driver's entry while the kernel sends or drafts a mail. No tool can reach it, and the handle says what to do."""

import re
from collections.abc import Iterator

from lockgate.capabilities.driving import Serve
from lockgate.capabilities.scopes import MailScope
from lockgate.workers.channel import Channel
from lockgate.workers.drivers.imap import folders, originals
from lockgate.workers.drivers.imap.account import account_of, id_in
from lockgate.workers.drivers.imap.ids import place_of
from lockgate.workers.drivers.imap.relay import MESSAGES, Client, connected
from lockgate.workers.drivers.imap.undoing import Drafted, recorded
from lockgate.workers.drivers.serving import build_messages, serve
from lockgate.workers.mail_requests import Account


def preload() -> None:
    build_messages(*MESSAGES, Account)


def main(channel: Channel) -> None:
    serve(channel, _answer)


def _answer(channel: Channel, order: Serve, message: bytes) -> Iterator[bytes]:
    scope, account = order.scope, account_of(order)
    assert isinstance(scope, MailScope)
    with connected(channel, account.imap) as client:
        match scope.access:
            case "read":
                yield from originals.to_forward(client, place_of(channel, id_in(scope)))
            case "reply":
                place = place_of(channel, id_in(scope))
                yield from originals.to_answer(client, place, account.label, set(account.owner))
            case "write":
                _save_draft(client, scope.account, message)
            case "send":
                _keep_copy(client, message)


def _save_draft(client: Client, account: str, message: bytes) -> None:
    act = Drafted.of(client, _message_id(message), message)
    with recorded(client, {f"{account}/{act.folder}/{act.message_id}": act}):
        client.append(act.folder, message, [folders.DRAFT, folders.SEEN])


def _keep_copy(client: Client, message: bytes) -> None:
    """Unless the server has put one there."""
    folder = folders.find_folder(client, "sent", create=True)
    folders.enter(client, folder)
    if not folders.with_message_id(client, _message_id(message)):
        client.append(folder, message, [folders.SEEN])


def _message_id(message: bytes) -> str:
    found = re.search(rb"^Message-ID:\s*(<[!-;=?-~]+>)", message, re.MULTILINE)
    assert found is not None, "the composer gives every message an id"
    return found[1].decode()
