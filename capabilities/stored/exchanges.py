"""What the person said in each turn and the answer that was released, for a front end that resumes a conversation."""

from typing import Literal

from lockgate.capabilities.blobs import BlobStore
from lockgate.capabilities.events import Exchange
from lockgate.capabilities.values import Value

LONGEST = 8_000
"""Characters that are kept of a task, and of an answer."""


class _Stored(Value):
    version: Literal[1]
    exchange: Exchange


class Exchanges:
    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs

    def add(self, session: str, task: str, answer: str | None) -> None:
        exchange = Exchange(task=_cut(task), answer=answer and _cut(answer))
        self._blobs.put(
            "exchange", session, None, b"", _Stored(version=1, exchange=exchange).model_dump_json().encode()
        )

    def latest(self, session: str, count: int) -> list[Exchange]:
        """Oldest first."""
        bodies = (self._blobs.body("exchange", one.name) for one in self._blobs.list("exchange", session)[-count:])
        return [_Stored.model_validate_json(body).exchange for body in bodies if body]


def _cut(text: str) -> str:
    """Between words, since part of a link is another link."""
    return text if len(text) <= LONGEST else f"{text[:LONGEST].rpartition(' ')[0]} ..."
