"""The commands that only look at the store. Each is a function from the history and the command to its events."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from pydantic import JsonValue

from lockgate.capabilities import commands
from lockgate.capabilities.blobs import Blob
from lockgate.capabilities.chain import Row
from lockgate.capabilities.events import (
    Ask,
    Classified,
    Exchange,
    LedgerEntry,
    LedgerPage,
    Overview,
    SessionInfo,
    SetAside,
    Standing,
)
from lockgate.capabilities.frames import codec_of
from lockgate.capabilities.reading import Emit, Select, Show
from lockgate.capabilities.replies import REPLIES, Done
from lockgate.capabilities.requests import Failed, Read
from lockgate.capabilities.stored.classifications import Classifications
from lockgate.capabilities.stored.exchanges import Exchanges
from lockgate.capabilities.stored.held import Held, HeldCalls
from lockgate.capabilities.stored.standing import StandingAnswers
from lockgate.capabilities.values import Value
from lockgate.workers import blobs
from lockgate.workers.channel import Channel
from lockgate.workers.reader.history import History, Unreadable
from lockgate.workers.reader.search import mentioning
from lockgate.workers.reader.sessions import held_by_session, session_infos, status_now

PAGE = 100
LONGEST_TASK = 2_000
MAX_DETAIL = 128 * 1024
"""So that a page of rows fits in a frame."""


def list_sessions(history: History, command: commands.ListSessions) -> Iterable[SessionInfo]:
    """A search has each session decrypted in turn, so it stops as soon as the page is full."""
    named = (history.find_session(name) for name in (command.session, command.parent))
    found, held = history.select("session ids", command.level, int(command.stopped), *named), held_by_session(history)
    if command.status == "held":
        ids = [id for id, _ in found if id in held]
    else:
        ids = [id for id, status in found if command.status in (None, status_now(status, id in held))]
    start, end = command.offset, command.offset + command.limit
    if not (words := set(command.search.casefold().split())):
        return session_infos(history, ids[start:end], held)
    return itertools.islice(mentioning(history, session_infos(history, ids, held), words), start, end)


def look(history: History, command: commands.Look) -> Iterator[Overview]:
    ((rows, sessions, forgotten),) = history.select("counts")
    yield Overview(rows=rows, held=len(HeldCalls(history.blobs).all()), sessions=sessions, forgotten=forgotten)


def read_ledger(history: History, command: commands.ReadLedger) -> Iterator[LedgerPage]:
    session = history.find_session(command.session)
    bounds = {"last": command.last, "before": command.before, "after": command.after}
    return _pages(history.rows(session, command.of, **bounds, detail=command.detail))


def list_decisions(history: History, command: commands.ListDecisions) -> Iterator[LedgerPage]:
    if command.call is not None:
        return _pages(history.decisions(command.call))
    return _pages(history.rows(kind="decision", last=command.last))


def _pages(rows: Iterator[tuple[Row, dict[str, JsonValue] | None]]) -> Iterator[LedgerPage]:
    page, size = list[LedgerEntry](), 0
    for row in rows:
        page.append(entry := _entry(*row))
        size += len(json.dumps(entry.detail)) if entry.row.kind == "report" else MAX_DETAIL
        if len(page) == PAGE or size > (PAGE - 1) * MAX_DETAIL:
            yield LedgerPage(entries=tuple(page))
            page, size = [], 0
    if page:
        yield LedgerPage(entries=tuple(page))


def _entry(row: Row, detail: dict[str, JsonValue] | None) -> LedgerEntry:
    if detail is not None:
        if isinstance(task := detail.get("task"), str) and len(task) > LONGEST_TASK:
            detail["task"] = f"{task[:LONGEST_TASK]}… ({len(task):,} characters)"
        if row.kind != "report" and len(json.dumps(detail)) > MAX_DETAIL:
            detail["arguments"] = "(too long to show)"
        detail.pop("history", None)
    return LedgerEntry(row=row, detail=detail)


def last_checkpoint(history: History, command: commands.SignLedger) -> Iterator[LedgerPage]:
    """The kernel has just signed."""
    yield LedgerPage(entries=(_entry(*next(history.rows(kind="checkpoint", last=1))),))


def list_held(history: History, command: commands.ListHeld) -> Iterator[Ask]:
    calls = HeldCalls(history.blobs)
    found = (held for id, _ in calls.all() if (held := calls.get(id)))
    return (_with_its_task(history, held.ask) if held.version == 1 else held.ask for held in found)


def _with_its_task(history: History, ask: Ask) -> Ask:
    """For a call that was held before prompts said which task and job they belong to."""
    (info,) = session_infos(history, [ask.session], {})
    while info.parent is not None:
        (info,) = session_infos(history, [info.parent], {})
    kind, _, name = info.actor.partition(":")
    return ask.model_copy(update={"task": info.session if info.task else None, "job": name if kind == "job" else None})


def list_exchanges(history: History, command: commands.ListExchanges) -> Iterable[Exchange]:
    return Exchanges(history.blobs).latest(history.find_session(command.session) or "", command.last)


def list_standing(history: History, command: commands.ListStanding) -> Iterable[Standing]:
    return StandingAnswers(history.blobs).all()


def list_classified(history: History, command: commands.ListClassified) -> Iterator[Classified]:
    for definition, tool, public in Classifications(history.blobs).all():
        yield Classified(definition=definition, tool=tool, public=bool(public))


def list_set_aside(history: History, command: commands.ListSetAside) -> Iterator[SetAside]:
    for item in history.blobs.list("set-aside"):
        yield SetAside.model_validate_json(item.head).model_copy(update={"id": item.id})


COMMANDS: Mapping[type[Value], Callable[[History, Any], Iterable[Value]]] = {
    commands.ListSessions: list_sessions,
    commands.Look: look,
    commands.ReadLedger: read_ledger,
    commands.ListDecisions: list_decisions,
    commands.SignLedger: last_checkpoint,
    commands.ListExchanges: list_exchanges,
    commands.ListHeld: list_held,
    commands.ListStanding: list_standing,
    commands.ListClassified: list_classified,
    commands.ListSetAside: list_set_aside,
}


def preload() -> None:
    blobs.preload()
    for codec in (codec_of(Show), codec_of(*COMMANDS), REPLIES):
        codec.build()
    events = (Ask, Classified, LedgerEntry, LedgerPage, Overview, SessionInfo, SetAside, Standing)
    for message in (*events, Blob, Done, Emit, Held, Read, Row, Select):
        message.model_rebuild()


def main(channel: Channel) -> None:
    command = codec_of(*COMMANDS).decode(channel.receive(codec_of(Show)).command.encode())
    history = History(channel)
    try:
        for event in COMMANDS[type(command)](history, command):
            history.emit(event)
    except Unreadable as error:
        channel.report(Failed(reason=str(error)))
    else:
        channel.report(Done())
