"""One ledger row in a person's words. A row of an unknown kind, or shape, shows its fields as they are."""

import json

from pydantic import JsonValue

from lockgate.capabilities.events import LedgerEntry
from lockgate.cli.progress import TONES
from lockgate.cli.screen import Screen
from lockgate.wording import cut, label_parts, local_time

_LONGEST = 300

# For each kind, its fields in the order shown. A field that is absent is left out with its wording.
_LAYOUTS: dict[str, dict[str, str]] = {
    "session": {"actor": "for {}", "parent": ", delegated by {}", "folder": " in {}", "grants": ", granted {}"},
    "run": {"task": "{}"},
    "decision": {"call": "{}  ", "tool": "{}", "target": " {}", "rule": " [{}]", "reason": " {}"},
    "model": {"route": "{}", "label": " at {}"},
    "outcome": {"status": "{}", "seconds": " in {} s", "tokens": ", {} tokens", "reason": ": {}"},
    "label": {"label": "{}", "source": ", from {}"},
    "answer": {"choice": "{}", "held": " to {}", "by": ", by the {}"},
    "dropped": {"call": "{}  ", "why": "{}", "action": ": {}"},
    "report": {"job": "of {}, ", "deliver": "for the {}"},
    "standing": {"id": "{}  ", "choice": "{}", "destination": " for {}"},
    "forget": {"why": "{}"},
    "prune": {"what": "{}", "why": ", {}"},
    "revoke": {"id": "{}"},
    "plan": {"steps": "{}"},
    "judge": {"call": "{}  ", "allowed": "{}", "reason": ": {}"},
    "classified": {"tool": "{}", "public": " as {}"},
    "relabel": {
        "before": "{}",
        "label": " -> {}",
        "actor": ", by {}",
        "file": ", file {:.12}",
        "note": ", note {:.12}",
    },
    "undo": {"path": "{}"},
    "restore": {"path": "{}"},
    "set-aside": {"item": "{}  ", "paths": "{}", "reason": ", because {}"},
    "recovery": {"text": "{}"},
    "checkpoint": {},
}
# What a field that is false or true says.
_FLAGS = {"allowed": ("left it to you", "allowed it"), "public": ("private", "public")}


def show_row(screen: Screen, entry: LedgerEntry) -> None:
    row = entry.row
    fields = {**(entry.detail or {}), **row.facts}
    kind = _words(fields.get("verdict", row.kind)) if row.kind == "decision" else row.kind
    if kind == "allow":
        fields.pop("reason", None)
    place = f"{row.seq:>5}  {local_time(row.time)}  {row.session or '-':<12}"
    tone = TONES.get(kind, "cyan" if kind == "label" else "plain")
    screen.columns([(place, "quiet"), (f"{kind:<10}", tone)], _summary(row.kind, fields))


def _summary(kind: str, fields: dict[str, JsonValue]) -> str:
    if kind not in _LAYOUTS:
        return " ".join(f"{name}={_words(value)}" for name, value in fields.items())
    shown = [(wording, _field(name, fields.get(name))) for name, wording in _LAYOUTS[kind].items()]
    return "".join(wording.format(_words(value)) for wording, value in shown if value not in (None, "", []))


def _field(name: str, value: JsonValue) -> JsonValue:
    return _FLAGS[name][value] if name in _FLAGS and isinstance(value, bool) else value


def _words(value: JsonValue) -> str:
    match value:
        case str():
            return cut(value, _LONGEST)
        case {"level": str(level), "trusted": bool(trusted), "topics": list(topics)}:
            return label_parts(level, trusted, map(_words, topics))
        case list():
            return " ".join(map(_words, value))
    return cut(json.dumps(value, ensure_ascii=False), _LONGEST)
