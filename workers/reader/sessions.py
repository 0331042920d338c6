"""A stored session, as a front end is told of it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lockgate.capabilities.events import SessionInfo
from lockgate.capabilities.stored.held import HeldCalls
from lockgate.workers.reader.history import History, Unreadable

_PAGE = 100
_COLUMNS = ("parent", "created", "updated", "status", "calls", "stopped", "tokens")


def held_by_session(history: History) -> dict[str, list[str]]:
    """A call counts for its session, and for each that delegated to that."""
    found: dict[str, list[str]] = {}
    calls = HeldCalls(history.blobs).all()
    while calls:
        for call, session in calls:
            found.setdefault(session, []).append(call)
        parents = {row[0]: row[2] for row in _rows(history, list({session for _, session in calls}), unseal=False)}
        calls = [(call, parents[session]) for call, session in calls if parents.get(session)]
    return found


def status_now(stored: str, has_held: bool) -> str:
    """What is stored is how its last run ended. Calls may have been held or answered since."""
    if has_held:
        return "held" if stored in ("new", "done") else stored
    return "done" if stored == "held" else stored


def session_infos(history: History, ids: list[str], held: Mapping[str, list[str]]) -> Iterator[SessionInfo]:
    for row in _rows(history, ids, unseal=True):
        if row[-1] == "":
            raise Unreadable(f"the record of session {row[0]}, or its key, has been damaged or altered")
        yield _session_info(row, held.get(row[0], []))


def _rows(history: History, ids: list[str], *, unseal: bool) -> Iterator[Sequence[Any]]:
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        rows = {row[0]: row for row in history.select("sessions", json.dumps(page), unseal=unseal)}
        yield from (rows[id] for id in page if id in rows)


def _session_info(row: Sequence[Any], held: list[str]) -> SessionInfo:
    """From a row of the kernel's "sessions" query. Of a forgotten session only the clear columns are left."""
    id, level, *values, _, text = row
    fields = {"label": {"level": level}, "task": "", "folder": "", "grants": None, "forgotten": True}
    if text is not None:
        record = json.loads(text)
        fields = {name: record[name] for name in ("task", "folder", "grants", "actor")}
        fields |= {"audience": record["audience"], "route": record.get("route", "")}
        fields["label"] = record["history"]["label"]
    clear = {"session": id, **dict(zip(_COLUMNS, values, strict=True))}
    clear |= {"status": status_now(clear["status"], bool(held)), "held": held}
    return SessionInfo.model_validate_json(json.dumps(clear | fields))
