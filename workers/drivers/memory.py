"""Chooses the notes that hold every word of a query, or an English inflection of it.

The request is a JSON pair: the query in hex, and the notes that the call may see, oldest first. The answer is the
ids of those that match, newest first. The kernel hands over the notes themselves, each with its label.
"""

import functools
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator

import snowballstemmer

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
    matching = (note["id"] for note in newest_first if _holds_all(note["text"], wanted))
    yield " ".join(itertools.islice(matching, MAX_RECALLED)).encode()


def _holds_all(text: str, wanted: set[str]) -> bool:
    """Stemming is slow, and never changes a word's first letter."""
    held = _words(text)
    return all(any(one[0] == word[0] and _stem(one) == _stem(word) for one in held) for word in wanted - held)


@functools.cache
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))


def _words(text: str) -> set[str]:
    return set(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
