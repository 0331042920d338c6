"""A session's ledger rows as steps: each call with its outcome, and the label at that moment.

A row of an unknown kind or shape becomes a step that shows its fields as they are.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from lockgate.capabilities.events import LedgerEntry
from lockgate.capabilities.manifest import JsonObject
from lockgate.dashboard.rendering import words

_INTENTS = ("decision", "model", "run", "undo", "restore")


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

    @property
    def handles(self) -> list[str]:
        scopes = self.fields.get("handles")
        return [_handle(scope) for scope in scopes] if isinstance(scopes, list) else []


def steps_of(entries: Iterable[LedgerEntry]) -> list[Step]:
    steps: list[Step] = []
    intents: dict[str, int] = {}
    label = None
    for entry in entries:
        row, fields = entry.row, {**(entry.detail or {}), **entry.row.facts}
        call, label, kind = words(fields.get("call")), _mark(fields.get("label")) or label, row.kind
        if kind == "outcome" and (place := intents.pop(call, None)) is not None:
            if steps[place].kind != "run":
                steps[place] = replace(steps[place], outcome=fields)
                continue
            kind = "end"
        if kind in _INTENTS:
            intents[call] = len(steps)
        steps.append(Step(row.seq, row.time, kind, fields, label))
    return steps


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
