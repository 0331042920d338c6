"""Records decisions. The chain gets the verdict and the label, and whatever is content is encrypted beside it."""

from dataclasses import dataclass

from pydantic import JsonValue

from lockgate.capabilities.events import Decision
from lockgate.capabilities.gating import Ruled
from lockgate.capabilities.labels import ANY
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.relayed import ToolCall
from lockgate.capabilities.stored.record import label_facts
from lockgate.workers.gate.apply import Decided, Offered, Spent
from lockgate.workers.gate.calls.actions import action_of, names_an_item
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.values import Request, Ruling

LONGEST_RECORDED = 2_000


@dataclass(frozen=True)
class Admitted:
    """Its intent is on disk, so whoever holds this must record an outcome."""

    id: str
    plan: Plan
    ruling: Ruling
    decision: Decision


def decision_of(call: str, tool: str, target: str, ruling: Ruling) -> Decision:
    return Decision(
        call=call, tool=tool, target=target[:500], verdict=ruling.verdict, rule=ruling.rule, reason=ruling.reason
    )


def _record_decision(context: Context, decision: Decision, request: Request | None, detail: JsonObject) -> None:
    facts: JsonObject = {
        "call": decision.call,
        # A name that is not a tool's is the model's own text, and the chain holds no content.
        "tool": request.tool if request else "",
        "verdict": decision.verdict,
        "rule": decision.rule,
        "label": label_facts(context.session.label, context.policy.table),
        "policy": context.policy.digest,
        "actor": context.session.record.actor,
        "digest": request.digest if request else None,
    }
    told: JsonObject = {"tool": decision.tool, "target": decision.target, "reason": decision.reason}
    context.session.write("decision", facts, told | detail)


def record_call(
    context: Context, id: str, call: ToolCall, plan: Plan | None, ruling: Ruling, connection: str = ""
) -> Decision:
    """`connection` names the hosts, if the ruling is about a running program's connection."""
    decision = decision_of(id, call.tool, plan.target if plan else "", ruling)
    if plan is not None and not plan.request.secret and (ruling.verdict != "allow" or names_an_item(plan)):
        decision = decision.model_copy(update={"action": action_of(plan, context.session.memory.titles)})
    detail: JsonObject = {"arguments": _abridged(call.arguments), "history": _snapshot(context, plan)}
    if connection:
        detail["connection"] = connection
    if plan is not None and ruling.verdict == "allow":
        detail["handles"] = _abridged([loan.scope.model_dump(mode="json") for loan in plan.loans])
    _record_decision(context, decision, plan.request if plan else None, detail)
    if plan is not None:
        context.apply(Decided(plan.request, ruling.verdict == "allow"))
    if ruling.spends or ruling.offered:
        context.apply(Spent(ruling.spends) if ruling.spends else Offered(ruling.offered))
    return decision


def record_stop(context: Context, admitted: Admitted, ruled: Ruled) -> Ruled:
    """A refusal after the call was let through."""
    request, ruling = admitted.plan.request, Ruling(ruled.verdict, ruled.rule, ruled.reason)
    _record_decision(
        context, decision_of(admitted.id, request.tool, ruled.target, ruling), request, {"under_way": True}
    )
    return ruled


def _snapshot(context: Context, plan: Plan | None) -> str:
    """What the gate knew, less what cannot bear on this call, so that `explain` can decide it again."""
    history, request = context.session.history, plan.request if plan else None
    parties = [one.party for one in request.destinations] if request else []
    names = [name for party in parties if (name := ServiceName.of(party))]
    authors = tuple(
        one for one in history.label.authors if one in (*parties, ANY) or any(name.could_be(one) for name in names)
    )
    trimmed = {
        "label": history.label.model_copy(update={"authors": authors}),
        "turn": history.turn[:8_000] if request and (parties or request.irreversible) else "",
        "supplied": history.supplied if request and request.links else (),
        "found": history.found if request and request.link else (),
        "mailed": history.mailed if request and request.link else (),
    }
    return history.model_copy(update=trimmed).model_dump_json(
        exclude={"said", "read", "instructed", "paused"}, exclude_defaults=True
    )


def _abridged(value: JsonValue) -> JsonValue:
    if isinstance(value, dict):
        return {key[:100]: _abridged(inner) for key, inner in list(value.items())[:32]}
    if isinstance(value, list):
        return [_abridged(inner) for inner in value[:100]]
    if isinstance(value, str) and len(value) > LONGEST_RECORDED:
        return f"{value[:LONGEST_RECORDED]}… ({len(value):,} characters)"
    return value
