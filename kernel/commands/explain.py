"""Says why a past call got its verdict, or what a proposed one would get, from the code that decides."""

import json
import os
from collections.abc import Iterator
from typing import Any

from lockgate.capabilities import commands
from lockgate.capabilities.events import Decision, Explanation
from lockgate.capabilities.requests import ToolCall
from lockgate.kernel.calls.admission import rule_on
from lockgate.kernel.calls.catalog import tools_of
from lockgate.kernel.calls.recording import decision_of
from lockgate.kernel.commands.opening import record_for
from lockgate.kernel.context import Context
from lockgate.kernel.core import Kernel
from lockgate.kernel.errors import Misuse
from lockgate.kernel.front import Front
from lockgate.kernel.gate.apply import Said
from lockgate.kernel.gate.decide import Case, case_of
from lockgate.kernel.gate.values import History
from lockgate.kernel.runs.names import named_contacts
from lockgate.kernel.sessions import Session
from lockgate.kernel.store.keys import KEY_BYTES, Vault


async def explain_past(kernel: Kernel, front: Front, command: commands.ExplainPast) -> None:
    """The recorded verdict, beside what the same call in the same state gets under today's policy."""
    rows = _decisions(kernel, command.call.strip().lower())
    if not rows:
        raise Misuse(f"no one call was decided under {command.call!r}; `lockgate ledger show` lists them")
    session = kernel.sessions.read(rows[0][0])
    details = [json.loads(session.vault.open("detail", sealed)) for _, _, sealed in rows]
    recorded = tuple(
        Decision(
            call=facts["call"],
            verdict=facts["verdict"],
            rule=facts["rule"],
            **{key: detail[key] for key in ("tool", "target", "reason")},
        )
        for (_, facts, _), detail in zip(rows, details, strict=True)
    )
    explanation = await decide_again(kernel, front, session, details[0])
    await front.emit(explanation.model_copy(update={"recorded": recorded, "recorded_policy": rows[0][1]["policy"]}))


async def decide_again(kernel: Kernel, front: Front, session: Session, detail: dict[str, Any]) -> Explanation:
    """A recorded call, in the state that it had, on a copy of its session whose time has not run out."""
    session.update(history=History.model_validate_json(detail["history"]), expires=None)
    call = ToolCall(tool=detail["tool"], arguments=detail["arguments"])
    return await _explain(Context(kernel, session, front, attended=False), call, session.id)


async def explain_proposed(kernel: Kernel, front: Front, command: commands.ExplainProposed) -> None:
    """On a copy of a session, or on one that is never stored. Nothing is run or recorded."""
    id, record = record_for(kernel, command.session)
    context = Context(kernel, Session(kernel.store, id or "", Vault(os.urandom(KEY_BYTES)), record), front, False)
    if command.typed:
        context.apply(Said(command.typed, await named_contacts(context, command.typed)))
    await front.emit(await _explain(context, command.call, id))


async def _explain(context: Context, call: ToolCall, session: str | None) -> Explanation:
    plan, ruling = rule_on(context, await tools_of(context.kernel, context.grant()), call)
    case = None if plan is None else case_of(context.state(plan.request), plan.request)
    return Explanation(
        session=session,
        decision=decision_of(context, "", call.tool, plan.target if plan else "", ruling),
        policy=context.policy.digest,
        mode=context.policy.document.mode,
        label=case.label if case else context.session.label,
        destinations=tuple(_destinations(case)) if case else (),
        for_judge=ruling.for_judge and context.has_judge,
    )


def _destinations(case: Case) -> Iterator[str]:
    for one in case.request.destinations:
        facts = {
            "yours": case.owned(one),
            "named in a grant or the policy": one.named,
            "typed by you": case.typed(one),
            "a reader of all that is private": case.reads_all(one),
            "covered by a standing answer": case.settled(one),
            "an author of something read": one.kind == "person" and case.label.written_by(one.party),
            "vouched for": case.vouched(one),
            "not vouched for": not case.vouched(one),
        }
        true = ", ".join(fact for fact, holds in facts.items() if holds)
        yield f"{one.exact or one.shown}: cleared for {one.clearance}; {true}"


def _decisions(kernel: Kernel, call: str) -> list[tuple[str, Any, bytes]]:
    """The session, facts and detail of each decision on the one call whose id starts with `call`."""
    id = "json_extract(facts, '$.call')"
    query = f"SELECT session, facts, sealed FROM ledger WHERE kind = 'decision' AND {id} >= ? AND {id} < ?"
    stored = kernel.store.database.all(f"{query} ORDER BY {id}, seq LIMIT 100", call, call + "~")
    rows = [(session, json.loads(facts), sealed) for session, facts, sealed in stored]
    return rows if call and len({facts["call"] for _, facts, _ in rows}) == 1 else []
