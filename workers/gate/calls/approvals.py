"""Asking the person, and acting on the answer.

The gate writes the prompt. An approval is a grant for one exact call, which is then decided again.
"""

import time
from datetime import UTC, datetime, timedelta

import trio

from lockgate.capabilities import clock
from lockgate.capabilities.commands import Answer, Choice
from lockgate.capabilities.control import Dropping
from lockgate.capabilities.events import Ask, Cover, Standing
from lockgate.capabilities.failures import Misuse
from lockgate.capabilities.labels import ANY
from lockgate.capabilities.manifest import JsonObject
from lockgate.capabilities.stored.held import Held, has_expired
from lockgate.capabilities.stored.record import new_id
from lockgate.workers.gate.apply import Approved, Declined
from lockgate.workers.gate.calls.actions import action_of
from lockgate.workers.gate.calls.file_changes import change_of
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.covers import cover_of
from lockgate.workers.gate.values import Ruling


def question(context: Context, plan: Plan, ruling: Ruling, call: str | None = None) -> Held:
    """Under the id of its `call`, unless an answer has already been asked for under that."""
    lasts = context.policy.document.approvals.expire_after
    session, request = context.session, plan.request
    label = context.join(session.label, request.reads)
    choices, program = _choices(ruling), plan.tool.program is not None
    about = ruling.about if "session" in choices else ()
    ask = Ask(
        id=new_id() if call is None or call in context.asked else call,
        session=session.id,
        created=clock.timestamp(),
        tool=request.tool,
        arguments=plan.arguments,
        destinations=tuple(dict.fromkeys(one.in_full for one in request.destinations)),
        read=session.history.read,
        label=label,
        rule=ruling.rule,
        reason=ruling.reason,
        choices=choices,
        client_choices=_client_choices(context, ruling.rule, choices),
        covers=tuple(dict.fromkeys(cover_of(request.tool, one, program=program) for one in about)),
        action=action_of(plan, {} if context.withholds() else session.memory.titles),
        change=change_of(context, plan),
        expires=None if lasts is None else (datetime.now(UTC) + timedelta(seconds=lasts)).isoformat(),
        task=context.task.session,
        job=context.job,
        deliver=context.task.deliver,
        policy=context.policy.digest,
        policy_file=context.policy.path,
    )
    return Held(version=2, ask=ask, digest=request.digest, label=label)


def as_before(context: Context, asked: Held) -> Held:
    """A repeated call keeps its id only while an answer would mean the same: the person may have read the first."""
    id = context.kernel.held.id_of(context.session.id, asked.digest)
    earlier = None if id is None else context.kernel.held.get(id)
    if earlier is None or (meaning(earlier.ask), earlier.began) != (meaning(asked.ask), asked.began):
        return asked
    return asked.model_copy(update={"ask": asked.ask.model_copy(update={"id": id})})


def hold(context: Context, held: Held) -> None:
    """In place of the same call, if that is held."""
    calls, id = context.kernel.held, held.ask.id
    if (earlier := calls.id_of(context.session.id, held.digest)) not in (None, id):
        assert earlier is not None
        context.session.write("dropped", {"call": earlier, "why": "superseded"}, {"action": held.ask.action})
        calls.claim(earlier)
        context.held.pop(earlier, None)
    calls.add(held, waiting=context.attended or context.watched is not None)
    context.asked.add(id)
    if context.watched is not None:
        context.watched.add(id)


def why_dropped(held: Held, answer: Answer) -> Dropping | None:
    return "expired" if has_expired(held.ask) else answer.why


def meaning(ask: Ask) -> object:
    return set(ask.destinations), set(ask.covers), ask.label.level, set(ask.label.topics)


async def wait_for_answer(context: Context, ask: Ask) -> Answer:
    """From this front end, or from any other that shares the state folder. If cancelled, the call stays held."""
    try:
        answer = await context.front.prompt(ask)
        if answer.by_client and answer.choice != "no":
            context.session.refresh()
            if answer.choice not in _client_choices(context, ask.rule, ask.choices):
                raise Misuse(f"the policy does not let the client give that answer, so the call {ask.id} is still held")
    except (trio.Cancelled, Misuse):
        if context.watched is None:
            context.kernel.held.stop_waiting(ask.id)
        context.held[ask.id] = None
        raise
    return answer


def accept(context: Context, held: Held, answer: Answer) -> bool:
    """Record an answer, and say whether it approves. Claiming the call is what makes it happen at most once."""
    held.check_choice(answer)
    session = context.session
    if not context.kernel.held.claim(held.ask.id):
        raise Misuse(f"the call {held.ask.id} has already been answered")
    if why := why_dropped(held, answer):
        session.write("dropped", {"call": held.ask.id, "why": why}, {"action": held.ask.action or held.ask.tool})
        return False
    stands = answer.choice not in ("no", "once")
    standing = [_standing(context, held, answer, cover) for cover in held.ask.covers if stands]
    with session.change():
        by = {"by": "client"} if answer.by_client else {"by": "channel"} if answer.by_channel else {}
        facts: JsonObject = {"held": held.ask.id, "choice": answer.choice, "digest": held.digest, **by}
        session.write("answer", facts, {"action": held.ask.action or held.ask.tool})
        approved = Approved(held.digest, shown=held.ask.destinations)
        context.apply(Declined(held.digest) if answer.choice == "no" else approved)
        for one, cover in zip(standing, held.ask.covers, strict=False):
            session.write("standing", {"id": one.id, "choice": answer.choice}, cover.model_dump(mode="json"))
    for one in standing:
        context.kernel.standing.add(one, answer.seconds if answer.choice == "timed" else None)
    return answer.choice != "no"


def _choices(ruling: Ruling) -> tuple[Choice, ...]:
    """Only a known destination can be given a standing answer, and only where one would change the ruling."""
    kinds = {destination.kind for destination in ruling.about}
    if not kinds or "unknown" in kinds:
        return ("no", "once")
    if "store" in kinds or ruling.rule == "owner-only" or any(one.name.startswith("*.") for one in ruling.about):
        return ("no", "once", "session", "timed", "always")
    return ("no", "once", "session", "timed", "always", "mine")


def _client_choices(context: Context, rule: str, choices: tuple[Choice, ...]) -> tuple[Choice, ...]:
    """None reaches another session, and none shows the client a withheld account-security message."""
    if not context.session.record.gateway or rule == "withheld":
        return ()
    allowed = {"never": (), "once": ("once",), "session": ("once", "session")}[context.policy.document.gateway.elicit]
    return tuple(choice for choice in choices if choice in allowed)


def _standing(context: Context, held: Held, answer: Answer, cover: Cover) -> Standing:
    return Standing(
        **dict(cover),
        id=new_id(),
        choice=answer.choice,
        level=held.label.level,
        topics=(ANY,) if answer.choice in ("session", "mine") else held.label.topics,
        session=context.session.id if answer.choice == "session" else None,
        until=time.time() + answer.seconds if answer.choice == "timed" else None,
    )
