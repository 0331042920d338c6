"""A request's body, in which the history is encoded once and not again at every turn."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lockgate.workers.agent.entries import Entry, Outcomes, Turn

RECENT_TURNS = 3
"""These are rendered afresh each time, since the marks for a provider's cache move along them."""

Render = Callable[[Sequence[Entry]], Iterable[Any]]
"""Gives an API's messages for some entries."""


class HistoryJson:
    def __init__(self) -> None:
        self._form: object = None
        self._entries: Sequence[Entry] = ()
        """Those that are encoded, and the turn that follows them."""
        self._encoded: list[bytes] = []

    def split(self, entries: Sequence[Entry], form: object, render: Render) -> tuple[list[bytes], list[Any]]:
        """The older messages as JSON, and the recent ones. `form` is all else that `render` depends on."""
        end = _start_of_recent(entries)
        if form != self._form or entries[: end + 1][: len(self._entries)] != self._entries:
            self._form, self._entries, self._encoded = form, (), []
        start = max(len(self._entries) - 1, 0)
        self._encoded += [_encode(message) for message in render(entries[start:end])]
        self._entries = entries[: end + 1]
        return self._encoded, list(render(entries[end:]))


def body(fields: Mapping[str, object], name: str, *messages: Iterable[Any]) -> bytes:
    """`fields`, with the list `name` added. A message that is bytes is already JSON."""
    listed = b",".join([one if isinstance(one, bytes) else _encode(one) for some in messages for one in some])
    others = _encode({key: value for key, value in fields.items() if key != name})
    return b"%s,%s:[%s]}" % (others[:-1], _encode(name), listed)


def _start_of_recent(entries: Sequence[Entry]) -> int:
    """It cuts only where both sides have something to say, so no API would join the messages on either side."""
    turns = 0
    for place in range(len(entries) - 1, 0, -1):
        before, entry = entries[place - 1], entries[place]
        is_asked = bool(before.results) if isinstance(before, Outcomes) else not isinstance(before, Turn)
        turns += is_asked and isinstance(entry, Turn) and bool(entry.calls or entry.text.strip())
        if turns == RECENT_TURNS:
            return place
    return 0


def _encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
