"""Records how a run ended. If nobody was watching, the same change stores its report, so none is lost."""

from lockgate.capabilities.events import Outcome, Report, Status
from lockgate.capabilities.gating import GetSpending, Spent
from lockgate.workers.gate.apply import TurnEnded
from lockgate.workers.gate.context import Context, nameless

LONGEST_REPORTED, MOST_REPORTED = 50_000, 20
"""The characters of its answer, and the stopped calls and items set aside, that a report keeps."""


def end_run(
    context: Context, id: str, status: Status, answer: str | None, reason: str | None, *, resumed: bool = False
) -> Outcome:
    session, spent = context.session, context.kernel.ask(GetSpending(), Spent)
    hidden = context.withholds()
    outcome = Outcome(
        session=session.id,
        status=status,
        label=nameless(session.label) if hidden else session.label,
        answer=answer,
        reason="The run failed; `lockgate ledger show` says why." if hidden and status == "failed" else reason,
        held=tuple(context.held),
        stopped=tuple(context.stopped),
        usage=spent.usage,
        set_aside=spent.set_aside,
    )
    waits = bool(context.held or context.kernel.held.of(session.id))
    with session.change():
        # A run that can be carried on keeps its turn, and with it what the person typed.
        if status not in ("interrupted", "failed") and not context.delegated:
            context.apply(TurnEnded(pause=waits))
        if (deliver := context.task.deliver) is not None and not context.delegated and status != "interrupted":
            report = Report(id=id, job=context.job, resumed=resumed, outcome=_abridged(outcome))
            session.write("report", {"call": id, "deliver": deliver}, report.model_dump(mode="json"))
        session.note(status=status, end=(id, reason), outcome=status)
    return outcome


def _abridged(outcome: Outcome) -> Outcome:
    answer = outcome.answer
    if answer is not None and len(answer) > LONGEST_REPORTED:
        answer = f"{answer[:LONGEST_REPORTED]}… ({len(answer):,} characters)"
    lists = {"stopped": outcome.stopped[:MOST_REPORTED], "set_aside": outcome.set_aside[:MOST_REPORTED]}
    return outcome.model_copy(update={"answer": answer, **lists})
