"""Writes the owner's answer into an invitation, and changes nothing else of it.

A server that schedules tells only the organiser of such a change (RFC 6638, 3.2.2.3), so no other attendee is a
destination. That is why the composer makes the change itself, and takes no event from the tool.
"""

import re

from lockgate.workers.channel import Refusal
from lockgate.workers.drivers.calendar import lines
from lockgate.workers.drivers.calendar.lines import Line
from lockgate.workers.drivers.calendar.messages import AnswerEvent

_MOMENT = re.compile(r"[0-9]{8}(T[0-9]{6}Z?)?")
_TIMES = ("RECURRENCE-ID", "DTSTART", "DTEND")
_OF_THE_SERIES = (*_TIMES, "DURATION", "RRULE", "RDATE", "EXDATE", "EXRULE")


def answered(old: list[Line], request: AnswerEvent, owner: set[str]) -> tuple[list[Line], set[str]]:
    """The event with the answer in it, and who would be told."""
    organisers = [line for line in old if line.name == "ORGANIZER"]
    if not organisers or any(lines.person(line) & owner for line in organisers):
        raise Refusal("failed", "That is not an invitation from someone else, so there is nobody to answer.")
    new, events = list(old), list(lines.events(old))
    if request.occurrence:
        new, events = _occurrence(old, events, [lines.parse(text) for text in request.occurrence])
    own = [at for event in events for at in event if _is_owner(new[at], owner)]
    if not own:
        raise Refusal("failed", "None of the `addresses` under [owner] is among the event's attendees.")
    for at in own:
        new[at] = lines.with_parameter(new[at], "PARTSTAT", request.answer)
    return new, lines.people([*organisers, *(new[at] for at in own)]) - owner


def _is_owner(line: Line, owner: set[str]) -> bool:
    """A room or a group may have no address, and is no reason not to answer."""
    try:
        return line.name == "ATTENDEE" and lines.person(line) <= owner
    except Refusal:
        return False


def _occurrence(old: list[Line], events: list[list[int]], times: list[Line]) -> tuple[list[Line], list[list[int]]]:
    """The event with a component for one occurrence, copied from the series if it has none, and that component."""
    if stored := [event for event in events if times[0] in (old[at] for at in event if old[at].name == _TIMES[0])]:
        return list(old), stored
    series = next((event for event in events if all(old[at].name != _TIMES[0] for at in event)), None)
    if series is None or tuple(line.name for line in times if _MOMENT.fullmatch(line.value)) != _TIMES:
        raise Refusal("failed", "The event has no such occurrence.")
    lines.check_additions(times, [])
    dropped = {at for at in series if old[at].name in _OF_THE_SERIES}
    begin, *rest = (old[at] for at in range(series[0], series[-1] + 1) if at not in dropped)
    new = [*old[:-1], begin, *times, *rest, old[-1]]
    return new, list(lines.events(new))[-1:]
