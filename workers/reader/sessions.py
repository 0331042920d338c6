"""A stored session, as a front end is told of it."""

import json
from collections.abc import Sequence
from typing import Any

from lockgate.capabilities.events import SessionInfo

_COLUMNS = ("parent", "created", "updated", "status", "calls", "stopped", "tokens")


def session_info(row: Sequence[Any]) -> SessionInfo:
    """From a row of the kernel's "sessions" query. Of a forgotten session only the clear columns are left."""
    id, level, *values, _, text = row
    fields = {"label": {"level": level}, "task": "", "folder": "", "grants": None, "forgotten": True}
    if text is not None:
        record = json.loads(text)
        fields = {name: record[name] for name in ("task", "folder", "grants", "actor")}
        fields |= {"audience": record["audience"], "route": record.get("route", "")}
        fields["label"] = record["history"]["label"]
    clear = {"session": id, **dict(zip(_COLUMNS, values, strict=True))}
    return SessionInfo.model_validate_json(json.dumps(clear | fields))
