"""Past calls, decided again. The reader finds their rows, and a gate that can only look decides them."""

import json

from lockgate.capabilities.commands import DecideAgain, ListDecisions
from lockgate.capabilities.events import Decision, Explanation, Flip, LedgerEntry, LedgerPage, Reported
from lockgate.client.connection import Connection, UsageError, build, decoded, first_part, for_reader


async def explain(connection: Connection, call: str) -> Explanation:
    """The recorded verdicts, beside what the same call in the same state gets under today's policy."""
    start = call.strip().lower()
    entries = await _decisions(connection, build(ListDecisions, call=start))
    if not start or len({entry.row.facts["call"] for entry in entries}) != 1:
        raise UsageError(f"no one call was decided under {call!r}; `lockgate ledger show` lists them")
    report = await connection.one(DecideAgain(rows=(entries[0].row.seq,)), Reported)
    past = {"recorded": tuple(map(_decision, entries)), "recorded_policy": entries[0].row.facts["policy"]}
    return decoded(first_part(report), Explanation).model_copy(update=past)


async def preview(connection: Connection, draft: str, last: int) -> tuple[int, list[Flip]]:
    """Each of the latest calls is decided under today's policy and under the draft, with the label that each gives it.

    A call's later rows are replayed only for what it read once it was approved. The newest flip comes first.
    """
    rows = [entry.row for entry in await _decisions(connection, build(ListDecisions, last=last))]
    command = build(DecideAgain, rows=tuple(row.seq for row in rows), draft=draft)
    reports, flips, compared = await connection.collect(command, Reported), [], set()
    for row, report in zip(rows, reports, strict=False):
        if report.parts and (call := str(row.facts["call"])) not in compared:
            compared.add(call)
            before, after = (decoded(part, Explanation).decision for part in report.parts)
            if before.verdict != after.verdict:
                flips.append(Flip(session=row.session or "", call=call, time=row.time, before=before, after=after))
    return len(compared), flips[::-1]


async def _decisions(connection: Connection, command: ListDecisions) -> list[LedgerEntry]:
    """A row that is damaged names no call."""
    pages = await connection.collect(for_reader(command), LedgerPage)
    return [entry for page in pages for entry in page.entries if "call" in entry.row.facts]


def _decision(entry: LedgerEntry) -> Decision:
    fields = entry.row.facts | (entry.detail or {})
    return decoded(json.dumps({name: fields[name] for name in Decision.model_fields if name in fields}), Decision)
