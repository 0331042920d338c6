"""The store, as the reader reaches it through the kernel's queries."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from pydantic import JsonValue

from lockgate.capabilities.chain import Row
from lockgate.capabilities.reading import Emit, Select
from lockgate.capabilities.replies import Chunk, Done
from lockgate.capabilities.values import Value
from lockgate.workers.blobs import RemoteBlobs
from lockgate.workers.channel import Channel

_FIRST, _LAST = -(2**63), 2**63 - 1


class Unreadable(Exception):
    """Ends the command. The message is for the person."""


class History:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.blobs = RemoteBlobs(channel)

    def select(self, query: str, *values: str | int | None, unseal: bool = False) -> list[Any]:
        first = self._channel.ask(Select(query=query, values=values, unseal=unseal), Chunk)
        return list(json.loads(b"".join(self._channel.chunks(first))))

    def find_session(self, name: str | None) -> str | None:
        """If no one session has that name, the kernel ends the command and says so."""
        return None if name is None else str(self.select("find session", name)[0][0])

    def rows(
        self,
        session: str | None = None,
        kind: str | None = None,
        *,
        last: int | None = None,
        before: int | None = None,
        after: int | None = None,
        detail: bool = False,
    ) -> Iterator[tuple[Row, dict[str, JsonValue] | None]]:
        """Ledger rows as they are stored, damaged or not, for someone else to verify. Each has its detail, or None."""
        which, start = (session, kind, before or _LAST), _FIRST if after is None else after
        if last is not None:
            ((back,),) = self.select("ledger backwards", *which, last) or ((start,),)
            start = max(start, back)
        while page := self.select("ledger", *which, start, unseal=detail):
            yield from _with_details(page)
            start = page[-1][1]

    def decisions(self, call: str) -> Iterator[tuple[Row, dict[str, JsonValue] | None]]:
        """The first few that were made on the calls whose ids start so."""
        return _with_details(self.select("decisions", call, call + "~", unseal=True))

    def emit(self, event: Value) -> None:
        self._channel.report(Emit())
        self._channel.ask(event, Done)


def _with_details(page: list[Any]) -> Iterator[tuple[Row, dict[str, JsonValue] | None]]:
    for *columns, text in page:
        yield _row(*columns), json.loads(text) if text else None


def _row(session: str | None, seq: int, time: str, kind: str, facts: str, hash: str, sealed: str | None) -> Row:
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return Row(seq=seq, time=time, session=session, kind=kind, facts=json.loads(facts), sealed=sealed, hash=hash)
    return Row(seq=seq, time="", session=None, kind="unreadable", facts={}, sealed=None, hash="")
