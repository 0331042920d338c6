"""Results of bundled tools in which no outsider has a word, and which so leave a session trusted.

The gate checks each one's whole text, so a tool that was taken over cannot pass its own words off as one. They stay
private. An answer to a question that an outsider could have chosen is labelled like any other result.
"""

import re

from lockgate.capabilities.gating import Performed
from lockgate.capabilities.labels import Label
from lockgate.capabilities.requests import Returned
from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context

_DAY, _TIME = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) \d{4}-\d\d-\d\d", r"\d\d:\d\d(?:[+-]\d{4})?"
_ZONE = r"[A-Z][\w+-]{0,14}(?:/[A-Z][\w+-]{0,14}){0,2}"
_NOTHING = {
    "list_events": rf"\[No events from {_DAY} {_TIME} to (?:{_DAY} )?{_TIME}\. "
    rf"Times are in {_ZONE}, where it is now {_DAY} {_TIME}\.\]",
    "list_mail": r"There are no messages to list\.",
    "search_mail": r"No messages match\.",
    "find_contact": r"No contact matches\.",
}
_CARD = re.compile(r"Name: (?P<name>[^\n]{1,40})\nMail: (?P<mail>[^\n]+)(?:\nPhone: [-+\d ().,/]+)?")
_MOST_NAME_WORDS = 4


def as_plain(context: Context, plan: Plan, performed: Performed, text: str, label: Label) -> Label:
    """The label of one item, less what that item is shown not to need."""
    report, policy = performed.report, context.policy
    if context.steered or plan.tool.plugin is not None or policy.document.mode != "balanced":
        return label
    if not isinstance(report, Returned) or report.dropped or performed.withheld or any(i.images for i in report.items):
        return label
    tool = plan.request.tool
    if tool in _NOTHING and len(report.items) == 1 and re.fullmatch(_NOTHING[tool], text, re.ASCII):
        return _trusted(label, keeps_readers=policy.levels.above(label.level, policy.usual))
    if tool == "find_contact" and _is_of_someone_named(context, text):
        return _trusted(label, keeps_readers=True)
    return label


def _is_of_someone_named(context: Context, text: str) -> bool:
    """The book is already believed on this person's name and addresses. An organisation or a title is free text."""
    if (card := _CARD.fullmatch(text)) is None or len(card["name"].split()) > _MOST_NAME_WORDS:
        return False
    return any(set(card["mail"].split(", ")) == set(person) for person in context.session.history.named)


def _trusted(label: Label, *, keeps_readers: bool) -> Label:
    """Without readers of its own, it leaves the session with those of whatever else it reads."""
    gone = ("trust",) if keeps_readers else ("trust", "readers")
    sources = tuple(one for one in label.sources if one.caused not in gone)
    readers = label.readers if keeps_readers else None
    return label.model_copy(update={"trusted": True, "readers": readers, "sources": sources})
