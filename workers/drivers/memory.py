"""Chooses the notes that hold every word of a query.

The request is a JSON pair: the query in hex, and the notes that the call may see, oldest first. The answer is the
ids of those that match, newest first. The kernel hands over the notes themselves, each with its label.
"""

import json
import re
import unicodedata
from collections.abc import Iterator

from lockgate.capabilities.driving import Serve
from lockgate.capabilities.memory import MAX_RECALLED
from lockgate.workers.channel import Channel
from lockgate.workers.drivers.serving import serve

# Chinese and Japanese put no space between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")


def main(channel: Channel) -> None:
    serve(channel, _answer)


def _answer(channel: Channel, order: Serve, data: bytes) -> Iterator[bytes]:
    query, notes = json.loads(data)
    wanted, newest_first = _words(bytes.fromhex(query).decode()), sorted(notes, key=lambda note: note["written"])[::-1]
    matching = [note["id"] for note in newest_first if wanted <= _words(note["text"])]
    yield " ".join(matching[:MAX_RECALLED]).encode()


def _words(text: str) -> set[str]:
    return set(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
