"""The driver's entry for the person's own commands: `check`, or `undo` or `force` and then an undo record."""

from collections.abc import Iterator

from lockgate.capabilities.driving import Serve
from lockgate.workers.channel import Channel
from lockgate.workers.drivers.imap import folders
from lockgate.workers.drivers.imap.account import account_of
from lockgate.workers.drivers.imap.relay import connected
from lockgate.workers.drivers.imap.undoing import Record, reverse
from lockgate.workers.drivers.serving import serve


def main(channel: Channel) -> None:
    serve(channel, _answer)


def _answer(channel: Channel, order: Serve, request: bytes) -> Iterator[bytes]:
    command, _, record = request.partition(b" ")
    with connected(channel, account_of(order).imap) as client:
        if command == b"check":
            yield f"{folders.enter(client, 'INBOX')[b'EXISTS']:,} in the inbox".encode()
        else:
            yield (reverse(client, Record.model_validate_json(record).act, command == b"force") or "").encode()
