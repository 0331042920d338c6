"""Which stored things a session's audience could be shown."""

from collections.abc import Sequence
from dataclasses import replace

from lockgate.capabilities.labels import Label
from lockgate.workers.gate.audience import withholds
from lockgate.workers.gate.calls.reach import recipient
from lockgate.workers.gate.context import Context
from lockgate.workers.gate.values import Request


def may_be_shown(context: Context, labels: Sequence[Label]) -> list[bool]:
    """For each label, whether the audience could see an answer that had read only something with that label."""
    grant, name = context.grant(), context.audience or context.session.record.audience
    if name is None:
        return [True] * len(labels)
    entry = grant.policy.document.audiences.get(name)
    clearance = grant.policy.table.audiences.get(name, grant.policy.levels.lowest)
    people = tuple(recipient(address, grant) for address in (entry.members if entry else ()))
    members = Request(tool="", digest="", destinations=people)
    state = context.state(members)
    states = (replace(state, history=state.history.model_copy(update={"label": label})) for label in labels)
    return [withholds(one, members, name, clearance) is None for one in states]
