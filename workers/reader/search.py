"""Whether a session mentions some words. There is no index, since one would outlive a forgotten session's key."""

import json
from collections.abc import Iterator

from pydantic import JsonValue

from lockgate.capabilities.events import SessionInfo
from lockgate.workers.reader.history import History

_PAGE = 100
"""As many rows as the kernel's query gives."""
_SEARCHED = ("task", "tool", "target", "connection", "arguments", "handles", "source", "paths")
_OF_A_HANDLE = ("kind", "level")
"""These say nothing of where it leads."""


def mentions(history: History, info: SessionInfo, words: set[str]) -> bool:
    """All of them, in any places. The ledger is read only as far as needed."""
    for text in map(str.casefold, _texts(history, info)):
        if not (words := {word for word in words if word not in text}):
            return True
    return False


def _texts(history: History, info: SessionInfo) -> Iterator[str]:
    sources = (source.name for source in info.label.sources)
    yield " ".join([info.session, info.task, info.folder, info.actor, *info.label.topics, *sources])
    after, more = 0, not info.forgotten
    while more and (page := history.select("searched", info.session, after, unseal=True)):
        details = (json.loads(text) for *_, text in page if text)
        found = ((detail[key], key) for detail in details for key in _SEARCHED if key in detail)
        yield " ".join(text for value, key in found for text in _strings(value, key))
        after, more = page[-1][1], len(page) == _PAGE


def _strings(value: JsonValue, of: str) -> Iterator[str]:
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if of != "handles" or key not in _OF_A_HANDLE]
    if isinstance(value, list):
        for inner in value:
            yield from _strings(inner, of)
    elif isinstance(value, str):
        yield value
