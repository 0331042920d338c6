"""A session's ledger rows as steps: each call with its answer and its outcome, and the label at that moment.

A row of an unknown kind or shape becomes a step that shows its fields as they are.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import JsonValue

from lockgate.capabilities.events import LedgerEntry
from lockgate.capabilities.manifest import JsonObject
from lockgate.dashboard.rendering import words

ENDINGS = ("answer", "dropped")
"""The kinds of row after which a call is no longer held."""
_INTENTS = ("model", "run", "undo", "restore")


@dataclass(frozen=True)
class Mark:
    """The part of a label that the chain holds."""

    level: str
    trusted: bool
    topics: tuple[str, ...]


@dataclass(frozen=True)
class Step:
    seq: int
    time: str
    kind: str
    fields: JsonObject
    label: Mark | None
    outcome: JsonObject | None = None
    ending: JsonObject | None = None
    """Of a call that asked: its answer, or why it needs none."""
    again: JsonObject | None = None
    """The decision that followed that answer."""
    about: "Step | None" = None
    """Of an answer: its call, if that is among the steps."""

    @property
    def handles(self) -> list[str]:
        scopes = (self.again or self.fields).get("handles")
        return [_handle(scope) for scope in scopes] if isinstance(scopes, list) else []


def steps_of(entries: Iterable[LedgerEntry]) -> list[Step]:
    timeline, label = _Timeline(), None
    for entry in entries:
        row, detail = entry.row, entry.detail or {}
        # The chain does not name the tool of a malformed call.
        fields = detail | {key: fact for key, fact in row.facts.items() if fact != "" or key not in detail}
        label = _mark(fields.get("label")) or label
        timeline.add(Step(row.seq, row.time, row.kind, fields, label))
    return timeline.steps


class _Timeline:
    """The numbers in it are places in `steps`."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._begun: dict[str, list[int]] = {}
        self._asking: list[int] = []
        self._answered: list[int] = []
        """Those of the last answer, until the next decision. A call that was repeated has several."""

    def add(self, step: Step) -> None:
        call = words(step.fields.get("call"))
        begun = self._begun.pop(call, []) if step.kind == "outcome" else []
        if begun and self.steps[begun[0]].kind == "run":
            self.steps.append(replace(step, kind="end"))
        elif begun:
            self._amend(begun, outcome=step.fields)
        elif step.kind == "decision":
            self._decided(step, call)
        elif step.kind in ENDINGS:
            places = self._end(step.fields, step.fields)
            self._answered = places if step.kind == "answer" else []
            self.steps.append(replace(step, about=self.steps[places[0]] if places else None))
        else:
            if step.kind in _INTENTS:
                self._begun[call] = [len(self.steps)]
            self.steps.append(step)

    def _decided(self, step: Step, call: str) -> None:
        """A decision on a call that is under way, such as on a redirect or a connection, is a step of its own."""
        fields, places = step.fields, [len(self.steps)]
        answered, self._answered = self._answered, []
        starts = call not in self._begun and not fields.get("under_way")
        if fields.get("verdict") == "ask":
            self._asking += places
            self.steps.append(step)
        elif starts and answered and _follows(fields, self.steps[answered[0]]):
            self._amend(places := answered, again=fields)
        else:
            self.steps.append(step)
        if starts and fields.get("verdict") == "allow":
            self._begun[call] = places
            self._end(fields, {"why": "superseded"})

    def _end(self, fields: JsonObject, ending: JsonObject) -> list[int]:
        """The digest finds a call that was answered under an id other than its own."""
        id, digest = fields.get("held") or fields.get("call"), fields.get("digest") or ""
        asking = ((place, self.steps[place].fields) for place in self._asking)
        places = [place for place, one in asking if one.get("call") == id or one.get("digest") == digest]
        self._asking = [place for place in self._asking if place not in places]
        self._amend(places, ending=ending)
        return places

    def _amend(self, places: list[int], **changes: Any) -> None:
        for place in places:
            self.steps[place] = replace(self.steps[place], **changes)


def _follows(decision: JsonObject, asked: Step) -> bool:
    """A refused call that is made again is a new call. An approved one may be performed under a new id."""
    approved = (asked.ending or {}).get("choice") != "no"
    return any(decision.get(key) == asked.fields.get(key) for key in (("call", "digest") if approved else ("call",)))


def rises(steps: Sequence[Step]) -> list[Step]:
    """The first step with a label, and each at which its level or trust changed."""
    found: list[Step] = []
    last = None
    for step in steps:
        if step.label is not None and (now := (step.label.level, step.label.trusted)) != last:
            found.append(step)
            last = now
    return found


def height(levels: Sequence[str], level: str) -> int:
    """From 0 to 3, for drawing. As in the kernel, a level that the policy does not name is above all."""
    if level not in levels[:-1]:
        return 3
    rank = levels.index(level)
    return 0 if rank == 0 else 1 if 2 * rank < len(levels) else 2


def _mark(label: JsonValue) -> Mark | None:
    match label:
        case {"level": str(level), "trusted": bool(trusted), "topics": list(topics)}:
            return Mark(level, trusted, tuple(map(words, topics)))
    return None


def _handle(scope: JsonValue) -> str:
    match scope:
        case {"kind": "file", "path": str(path), "write": bool(write)}:
            return f"{'write' if write else 'read'} {path}"
        case {"kind": "folder", "path": str(path), "level": str(level)}:
            return f"read under {path}, up to {level}"
        case {"kind": "url", "url": str(url)}:
            return f"GET {url}"
        case {"kind": "recipient", "address": str(address)}:
            return f"send to {address}"
        case {"kind": str(kind), **rest}:
            return " ".join([kind, *(f"{key}={words(value)}" for key, value in rest.items() if value is not None)])
    return words(scope)
