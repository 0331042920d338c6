"""Reads from the ledger how far a piece of work got, so that nothing in it is done twice."""

import itertools
import json
from dataclasses import dataclass

from lockgate.capabilities.events import LedgerEntry, Report
from lockgate.capabilities.failures import MAY_HAVE_GONE
from lockgate.client import Kernel
from lockgate.client.connection import decoded
from lockgate.serve.notebook import Begun


@dataclass(frozen=True)
class Progress:
    started: bool
    called: bool
    """A call has been decided, so the transcript holds the task."""
    report: Report | None = None
    mailed: bool = False
    """The report's mail has gone, may have gone, or was stopped by the gate."""


async def progress_of(kernel: Kernel, begun: Begun) -> Progress:
    everything = [entry async for entry in kernel.ledger(begun.session, after=begun.after, detail=True)]
    entries = [*itertools.dropwhile(lambda entry: entry.row.kind != "run", everything)]
    kinds = [entry.row.kind for entry in entries]
    if "report" not in kinds:
        return Progress(bool(entries), "decision" in kinds)
    at = kinds.index("report")
    report = decoded(json.dumps(entries[at].detail), Report)
    return Progress(
        True, True, report, _mailed([*itertools.takewhile(lambda one: one.row.kind != "run", entries[at:])])
    )


def _mailed(since: list[LedgerEntry]) -> bool:
    """A mail that the agent left held, and that has been answered since, is not the report's."""
    others = {one.row.facts.get("held") for one in since if one.row.kind == "answer"}
    others |= {one.row.facts.get("call") for one in since if _sent_nothing(one)}
    decided = (one.row.facts for one in since if one.row.kind == "decision")
    return any(facts.get("tool") == "send_mail" and facts.get("call") not in others for facts in decided)


def _sent_nothing(entry: LedgerEntry) -> bool:
    reason = str((entry.detail or {}).get("reason") or MAY_HAVE_GONE)
    return entry.row.kind == "outcome" and entry.row.facts.get("status") == "failed" and MAY_HAVE_GONE not in reason
