"""Adds to a reason why an earlier answer did not apply, and what would change the verdict. It changes no verdict.

A setting is offered only after the call has been decided again as if it were made, and allowed. The model reads this
too, so nothing here names the file or topics of an answer, which may be another session's.
"""

from collections.abc import Callable
from dataclasses import replace

from lockgate.capabilities.events import Standing
from lockgate.capabilities.labels import ANY
from lockgate.capabilities.place_names import plainly
from lockgate.capabilities.urls import HostPattern
from lockgate.workers.gate.covers import covers
from lockgate.workers.gate.decide import Case, case_of, decide
from lockgate.workers.gate.grants import Grant
from lockgate.workers.gate.service_names import ServiceName
from lockgate.workers.gate.values import Destination, Request, Ruling, State

_ONLY_GRANTS = "A task with any --grant gets only what its grants name, so name the rest of what it needs too."
_DELEGATED = "A delegated task also needs that among the grants that it was handed."
_ANSWERS = {"session": '"for this session"', "timed": '"for a time"', "always": '"always"', "mine": '"that is mine"'}
_MOST_SETTINGS = 3


def advised(ruling: Ruling, state: State, request: Request, grant: Grant) -> Ruling:
    if state.history.errand is not None:
        # The advice would tell an errand's agent something of what its parent has read.
        return ruling
    case = case_of(state, request)
    unapplied = _unapplied_answer(case, ruling) if ruling.verdict == "ask" else ""
    remedy = _REMEDIES[ruling.rule](case, ruling, grant) if ruling.rule in _REMEDIES else ""
    return replace(ruling, reason=" ".join(filter(None, (ruling.reason, unapplied, remedy))))


def _unapplied_answer(case: Case, ruling: Ruling) -> str:
    for destination in ruling.about or case.request.destinations:
        answers = [one for one in case.terms.standing if one.destination == destination.key]
        if answers:
            nearest = max(answers, key=lambda one: covers(one, case.request.tool, destination))
            why = _why_not(case, ruling, nearest, destination)
            return f"Your answer {_ANSWERS[nearest.choice]} for {plainly(destination.shown)} does not apply: {why}."
    return ""


def _why_not(case: Case, ruling: Ruling, answer: Standing, destination: Destination) -> str:
    if case.request.tool not in answer.tools or answer.effect != destination.effect:
        return "it was for another kind of action"
    if not covers(answer, case.request.tool, destination):
        return "it was for another file or address there"
    if answer.choice != "mine" and case.terms.levels.above(case.label.level, answer.level):
        return f"it was for {answer.level} data, and this could carry {case.label.level} data"
    if ANY not in answer.topics and (beyond := [one for one in case.label.topics if one not in answer.topics]):
        return f"when you gave it, the agent had not read your {', '.join(beyond)} data"
    if case.foreign_link(destination) is not None and ruling.rule in ("link", "unvouched"):
        return "no answer covers a link from someone else"
    return "this is asked about whatever you have answered before"


def _vouch(case: Case, ruling: Ruling, grant: Grant) -> str:
    """Nothing is suggested for someone who wrote what was read: they may be the attacker."""
    strangers = [one for one in ruling.about if not case.vouched(one)]
    if any(_is_author(case, one) for one in strangers) or _if_changed(case, strangers, named=True).verdict != "allow":
        return ""
    if tables := _tables(strangers, grant):
        return f"To allow this from now on, set vouched = true under {tables} in the policy."
    if grant.explicit and len(strangers) == 1 and strangers[0].kind == "host":
        return f"To allow this next time, add --grant web:{strangers[0].name}."
    return ""


def _is_author(case: Case, destination: Destination) -> bool:
    if name := ServiceName.of(destination.party):
        return name.may_have_written(case.label)
    return destination.kind == "person" and case.label.written_by(destination.party)


def _clear(case: Case, ruling: Ruling, grant: Grant) -> str:
    level, above = case.label.level, case.terms.levels.above
    blocked = [one for one in case.request.destinations if above(level, one.clearance)]
    tables = _tables(blocked, grant)
    if not tables or _if_changed(case, blocked, clearance=level).verdict == "deny":
        return ""
    return f'If such data may go there, set clearance = "{level}" under {tables} in the policy.'


def _grant_folder(case: Case, ruling: Ruling, grant: Grant) -> str:
    if _if_changed(case, list(ruling.about), confirm=False, owned=True).verdict != "allow":
        return ""
    return f"To allow this next time, start with --grant write:{ruling.about[0].name}. {_ONLY_GRANTS}"


def _copy_more(case: Case, ruling: Ruling, grant: Grant) -> str:
    server, document = case.request.tool.partition("__")[0], grant.policy.document
    table = f"mcp.{server}" if server in document.mcp else "shell"
    return f"To keep a copy for undo, raise undo_mb under [{table}] in the policy." if grant.table.path else ""


def _about_grants(case: Case, ruling: Ruling, grant: Grant) -> str:
    """The kernel's own check names the missing grant, and this says what else giving it takes."""
    if "--grant" not in ruling.reason:
        return ""
    return " ".join([_ONLY_GRANTS] * (not grant.explicit) + [_DELEGATED] * bool(grant.narrowed))


def _if_changed(case: Case, changed: list[Destination], **changes: object) -> Ruling:
    destinations = tuple(one.model_copy(update=changes) if one in changed else one for one in case.request.destinations)
    return decide(State(case.terms, case.history), case.request.model_copy(update={"destinations": destinations}))


def _tables(destinations: list[Destination], grant: Grant) -> str:
    """Empty unless each has one. With no policy there is none, since writing a policy ends the defaults."""
    tables = list(dict.fromkeys(_table(one, grant) for one in destinations))
    if grant.table.path is None or None in tables or len(tables) > _MOST_SETTINGS:
        return ""
    return " and ".join(f"[{table}]" for table in tables)


def _table(destination: Destination, grant: Grant) -> str | None:
    """None where a wider entry holds it now, because a new one would drop that entry's label and clearance."""
    document, name = grant.policy.document, destination.name
    if set(name) & set('"\\'):
        return None
    if known := ServiceName.of(destination.party):
        return f'mcp.{known.server}.names."{known.kind}:{known.name}"'
    if destination.kind == "person":
        wider = name not in document.recipients and f"*@{name.partition('@')[2]}" in document.recipients
        return None if wider else f'recipients."{name}"'
    if destination.kind == "host":
        host = HostPattern.parse(name)
        entry = next(one.pattern for one in grant.table.hosts if one.pattern.covers(host))
        return f'hosts."{name}"' if entry == host or entry not in document.hosts else None
    if name == "search" and document.search is not None:
        return "search"
    tables = {
        **{one: f"services.{one}" for one in document.services},
        **{one: f"mcp.{one}" for one in document.mcp},
        **{f"the mailbox {one}": f"mail.{one}" for one in document.mail},
        **{f"the calendar {one}": f"calendars.{one}" for one in document.calendars},
    }
    return tables.get(name)


_REMEDIES: dict[str, Callable[[Case, Ruling, Grant], str]] = {
    "unvouched": _vouch,
    "clearance": _clear,
    "working-folder": _grant_folder,
    "no-undo": _copy_more,
    "grant": _about_grants,
}
