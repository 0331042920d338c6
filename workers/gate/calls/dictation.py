"""Whether a note is the person's own words, whole, and so holds nothing of what its session has read."""

import re

from lockgate.workers.gate.calls.resolve import Plan
from lockgate.workers.gate.context import Context

_ORDER = re.compile(
    r"(?:^|[.!?;]\s+|\b(?:and|then)\s+)(?:(?:please|also)\s+)*(?:remember|note)(?:\s+that\b|\s+this(?=:))?[:,]?\s+",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"[.!]\s+(?=[A-Z])|\n")
_MOST_ORDERS = 32


def is_dictated(context: Context, plan: Plan) -> bool:
    """True once for each note, since a number of copies could spell something."""
    text, history = plan.arguments.get("text"), context.session.history
    if plan.tool.plugin is not None or plan.request.tool != "remember" or not isinstance(text, str):
        return False
    if context.policy.levels.private(context.typed_label) or context.policy.document.mode != "balanced":
        return False
    # The planner has seen only the person's words, in whatever language.
    planned = any(one.step.tool == "remember" and one.step.values.get("text") == text for one in history.plan or ())
    if (note := _plain(text)) in context.dictated or not (planned or note in dictations(history.turn)):
        return False
    context.dictated.add(note)
    return True


def dictations(typed: str) -> set[str]:
    """What follows each "remember that", to the end of its sentence or of the message."""
    rests = [typed[order.end() :].strip() for order in list(_ORDER.finditer(typed))[:_MOST_ORDERS]]
    return {_plain(one) for rest in rests for one in (rest, _SENTENCE_END.split(rest, maxsplit=1)[0])}


def _plain(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".")
