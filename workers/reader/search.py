"""Which sessions mention some words. There is no index, since one would outlive a forgotten session's key."""

import itertools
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


def mentioning(history: History, infos: Iterator[SessionInfo], words: set[str]) -> Iterator[SessionInfo]:
    """Those that have all of the words, in any places. A session's rows are read only until it has."""
    while batch := list(itertools.islice(infos, _PAGE)):
        missing = {info.session: _not_in(_summary(info), words) for info in batch}
        _search_ledger(history, missing, sorted(info.session for info in batch if not info.forgotten))
        yield from (info for info in batch if not missing[info.session])


def _summary(info: SessionInfo) -> str:
    sources = (source.name for source in info.label.sources)
    return " ".join([info.session, info.task, info.folder, info.actor, *info.label.topics, *sources])


def _search_ledger(history: History, missing: dict[str, set[str]], sessions: list[str]) -> None:
    """Takes each word that it finds out of `missing`. Short sessions share a page, since a request costs many rows."""
    after = 0
    while sessions := [one for one in sessions if missing[one]]:
        asked = sessions[:1] if after else sessions
        page = history.select("searched", json.dumps(asked), after, unseal=True)
        for session, rows in itertools.groupby(page, lambda row: row[0]):
            missing[session] = _not_in_details([row[-1] for row in rows if row[-1]], missing[session])
        if len(page) < _PAGE:
            sessions, after = sessions[len(asked) :], 0
        else:
            last, seq, *_ = page[-1]
            sessions, after = sessions[sessions.index(last) :], seq if page[0][0] == last and missing[last] else 0


def _not_in_details(texts: list[str], words: set[str]) -> set[str]:
    """Parsing is most of the work. A word that plain ASCII JSON does not spell is in none of its strings."""
    spelled = [json.dumps(word)[1:-1] for word in words]

    def may_have_one(text: str) -> bool:
        return "\\u" in text or not text.isascii() or any(map(text.lower().__contains__, spelled))

    details = map(json.loads, filter(may_have_one, texts)) if may_have_one("".join(texts)) else ()
    found = (text for detail in details for key in _SEARCHED for text in _strings(detail.get(key), key))
    return _not_in(" ".join(found), words)


def _not_in(text: str, words: set[str]) -> set[str]:
    folded = text.casefold()
    return {word for word in words if word not in folded}


def _strings(value: JsonValue, of: str) -> Iterator[str]:
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if of != "handles" or key not in _OF_A_HANDLE]
    if isinstance(value, list):
        for inner in value:
            yield from _strings(inner, of)
    elif isinstance(value, str):
        yield value
