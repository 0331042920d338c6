"""Asking the person, and acting on the answer.

The kernel writes the prompt. An approval is a grant for one exact call, which is then decided again.
"""

import trio

from lockgate.capabilities.commands import Answer, Choice
from lockgate.capabilities.events import Ask, Cover, Standing, Withdrawn
from lockgate.capabilities.labels import ANY
from lockgate.capabilities.stored.held import Held
from lockgate.kernel import clock
from lockgate.kernel.calls.resolve import Plan
from lockgate.kernel.context import Context
from lockgate.kernel.errors import Misuse
from lockgate.kernel.gate.apply import Approved, Declined
from lockgate.kernel.gate.covers import cover_of
from lockgate.kernel.gate.values import Ruling
from lockgate.kernel.sessions import new_id

POLL_SECONDS = 0.2


def hold(context: Context, plan: Plan, ruling: Ruling) -> Held:
    session, request = context.session, plan.request
    label = context.join(session.label, request.reads)
    choices, program = _choices(ruling), plan.tool.program is not None
    about = ruling.about if "session" in choices else ()
    ask = Ask(
        id=new_id(),
        session=session.id,
        created=clock.timestamp(),
        tool=request.tool,
        arguments=plan.arguments,
        destinations=tuple(dict.fromkeys(one.in_full for one in request.destinations)),
        read=session.record.history.read,
        label=label,
        rule=ruling.rule,
        reason=ruling.reason,
        choices=choices,
        covers=tuple(dict.fromkeys(cover_of(request.tool, one, program=program) for one in about)),
    )
    held = Held(ask=_in_place_of_earlier(context, ask, request.digest), digest=request.digest, label=label)
    session.store.held.add(held, waiting=context.attended)
    return held


def _in_place_of_earlier(context: Context, ask: Ask, digest: str) -> Ask:
    """A repeated call keeps its id only while an answer would mean the same: the person may have read the first."""
    session = context.session
    id = session.store.held.id_of(session.id, digest)
    if id is None or (earlier := session.store.held.get(id)) is None:
        return ask
    if _meaning(earlier.ask) == _meaning(ask):
        return ask.model_copy(update={"id": id})
    session.store.held.drop(session.id, digest)
    context.held.pop(id, None)
    return ask


def _meaning(ask: Ask) -> object:
    return set(ask.destinations), set(ask.covers), ask.label.level, set(ask.label.topics)


async def wait_for_answer(context: Context, ask: Ask) -> Answer:
    """From this front end, or from any other that shares the state folder. If cancelled, the call stays held."""
    calls = context.session.store.held
    try:
        async with context.front.prompt(ask):
            while (answer := calls.passed_on(ask.id)) is None:
                with trio.move_on_after(POLL_SECONDS):
                    return await context.front.answer(ask)
        await context.front.emit(Withdrawn(id=ask.id))
        return answer
    except trio.Cancelled:
        calls.stop_waiting(ask.id)
        context.held[ask.id] = None
        raise


def accept(context: Context, held: Held, answer: Answer) -> bool:
    """Record an answer, and say whether it approves. Claiming the call is what makes it happen at most once."""
    check_choice(held.ask, answer)
    session = context.session
    with session.change():
        if not session.store.held.claim(held.ask.id):
            raise Misuse(f"the call {held.ask.id} has already been answered")
        session.write("answer", {"held": held.ask.id, "choice": answer.choice, "digest": held.digest})
        approved = Approved(held.digest, shown=held.ask.destinations)
        context.apply(Declined(held.digest) if answer.choice == "no" else approved)
        if answer.choice not in ("no", "once"):
            for cover in held.ask.covers:
                _let_stand(context, held, answer, cover)
    return answer.choice != "no"


def check_choice(ask: Ask, answer: Answer) -> None:
    if answer.choice not in ask.choices:
        raise Misuse(f"the call {ask.id} takes one of these answers: {', '.join(ask.choices)}")


def _choices(ruling: Ruling) -> tuple[Choice, ...]:
    """Only a known destination can be given a standing answer, and only where one would change the ruling."""
    kinds = {destination.kind for destination in ruling.about}
    if not kinds or "unknown" in kinds:
        return ("no", "once")
    if "store" in kinds or ruling.rule == "owner-only" or any(one.name.startswith("*.") for one in ruling.about):
        return ("no", "once", "session", "timed", "always")
    return ("no", "once", "session", "timed", "always", "mine")


def _let_stand(context: Context, held: Held, answer: Answer, cover: Cover) -> None:
    deadline = clock.Deadline.after(answer.seconds) if answer.choice == "timed" else None
    standing = Standing(
        **dict(cover),
        id=new_id(),
        choice=answer.choice,
        level=held.label.level,
        topics=(ANY,) if answer.choice in ("session", "mine") else held.label.topics,
        session=context.session.id if answer.choice == "session" else None,
        until=deadline.epoch if deadline else None,
    )
    context.session.store.standing.add(standing, answer.seconds if deadline else None)
    context.session.write("standing", {"id": standing.id, "choice": answer.choice}, cover.model_dump(mode="json"))
