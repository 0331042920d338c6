"""Whether an audience may see a session's answer. No approval or mode lifts this."""

from lockgate.workers.gate.decide import case_of
from lockgate.workers.gate.values import Request, State


def withholds(state: State, members: Request, name: str, clearance: str) -> str | None:
    """The reason is shown to that audience, so it names no source."""
    case = case_of(state, members)
    level = case.label.level
    if state.terms.levels.above(level, clearance):
        return f"The session is {level}, and the audience {name} is cleared only for {clearance}."
    for member in members.destinations if case.private else ():
        if state.terms.levels.above(level, member.clearance) or not case.vouched(member):
            return f"{member.name}, of the audience {name}, is not a reader of all that the session has read."
    return None
